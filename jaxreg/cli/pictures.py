"""`--plot [NAME[=A,B]:]FILE`: which picture is meant, whether it can be drawn, and drawing it."""

from __future__ import annotations

import csv
import difflib
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jaxreg
from jaxreg.cli import studies
from jaxreg.errors import InputError, listing

if TYPE_CHECKING:
    from jaxreg.results import Fit, Sweep
    from jaxreg.run.grid import Grid

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
# As in CSV, quotes protect a comma or a colon in a name.
_REQUEST = re.compile(r'(?P<name>[a-z_-]+)(?:=(?P<arguments>(?:"[^"]*"|[^":])*))?:(?P<path>.+)', re.DOTALL)


class Kind(NamedTuple):
    """A function of `jaxreg.plots`."""

    keywords: tuple[str, ...] = ()  # that take the names after "=". "features" takes them all.
    needs: tuple[str, ...] = ()
    varied: int = 0  # the least number of settings


KINDS = {
    "overview": Kind(),
    "learning_curves": Kind(needs=("steps",)),
    "held_out_curves": Kind(needs=("sweep", "cv")),
    "curve_panels": Kind(("by",), ("sweep",)),
    "weight_path": Kind(("setting",), ("sweep", "penalties")),
    "cost_against_rate": Kind(("measure",), ("sweep", "rates")),
    "cost_against": Kind(("setting", "measure"), ("sweep",), varied=1),
    "heat_map": Kind(("x", "y", "measure"), ("sweep",), varied=2),
    "contours": Kind(("features",), ("best", "squares")),
    "scaling": Kind(("features",), ("best",)),
    "feature_scatter": Kind(("features",), ("best",)),
    "fitted_curve": Kind(("column",), ("best",)),
    "fitted_curves": Kind(("column",), ("sweep",)),
    "residuals": Kind(needs=("best",)),
}


class Picture(NamedTuple):
    name: str
    keywords: dict[str, Any]
    path: str

    @property
    def format(self) -> str:
        return Path(self.path).suffix[1:].lower()


def parse_picture(request: str) -> Picture:
    """A file's name alone asks for the overview."""
    match = _REQUEST.fullmatch(request)
    name = match["name"].replace("-", "_") if match else ""
    if match and name in KINDS:
        picture = Picture(name, _keywords(name, match["arguments"] or ""), match["path"])
    elif near := difflib.get_close_matches(name, KINDS):
        raise InputError(
            f"--plot has no picture {name!r}. Did you mean {near[0]!r}? It has {', '.join(KINDS)}"
        )
    else:
        picture = Picture("overview", {}, request)
    if picture.format not in _FORMATS:
        raise InputError(
            f"--plot is {request!r}; it must be FILE or NAME:FILE, and end in .png, .svg, .pdf or .jpg"
        )
    return picture


def _keywords(name: str, text: str) -> dict[str, Any]:
    words, keywords = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)), KINDS[name].keywords
    if keywords == ("features",):
        if name != "scaling" and words and (len(words) != 2 or words[0] == words[1]):
            raise InputError(f"--plot {name} takes two different features, not [{listing(words)}]")
        return {"features": words}
    if len(words) > len(keywords):
        form = f"{name}={','.join(keywords).upper()}".rstrip("=")
        raise InputError(f"--plot {name} cannot take [{listing(words)}]. Its form is {form}:FILE")
    return dict(zip(keywords, words, strict=False))


def refuse_misfits(pictures: Sequence[Picture], command: str, options: dict[str, Any]) -> None:
    """Before the work: refuse a picture that no result of this command could have."""
    from jaxreg.run.grid import RUNG

    if all(picture.name == "overview" for picture in pictures):
        return
    grid = studies.planned_grid(options, command)
    varied = ["learning_rate" if name == RUNG else name for name in grid.axes]
    lacks = _lacks(grid, varied, command, has_cv="cv" in options)
    for name, keywords, _ in pictures:
        reasons = [lacks[need] for need in KINDS[name].needs if lacks[need]]
        if len(varied) < KINDS[name].varied:
            reasons.append(f"needs {KINDS[name].varied} varied settings. Give options lists, as in --l2 0,1")
        for setting in {keywords.get(key) for key in ("setting", "x", "y", "by")} - {None, *varied}:
            reasons.append(f"names {setting!r}, but the sweep varies [{listing(varied)}]")
        if reasons:
            raise InputError(f"--plot {name} {reasons[0]}")


def _lacks(grid: Grid, varied: list[str], command: str, has_cv: bool) -> dict[str, str]:
    """For each need, why this command cannot meet it; or nothing."""
    from jaxreg.results.ranking import why_costs_differ

    has_squares = any(str(loss) == "squared" for loss in grid.values("loss", "squared"))
    has_squares &= not all(grid.values("l1", 0))
    why_no_best = "" if has_cv else why_costs_differ(grid)
    return {
        "sweep": "compares trials, so it goes with jaxreg sweep" * (command != "sweep"),
        "steps": "needs steps, and this solve takes none. Use jaxreg fit"
        * (command == "solve" and has_squares),
        "cv": "needs held-out rows, as in --cv 5" * (not has_cv),
        "penalties": "needs several penalties, as in --l1 path" * (not {"l1", "l2"} & set(varied)),
        "rates": "needs several rates, as in --alpha 0.01,0.1" * ("learning_rate" not in varied),
        "squares": "draws the squared cost, so it goes with no --loss or --l1" * (not has_squares),
        "best": why_no_best and f"needs a best trial. {why_no_best}",
    }


def check_paths(pictures: Sequence[Picture], others: Iterable[str | None], inputs: Sequence[Path]) -> None:
    """Each of the command's outputs may be written, and is a file of its own."""
    from jaxreg.results.output import check_output

    paths = [*(picture.path for picture in pictures), *(path for path in others if path is not None)]
    files = [check_output(path, inputs) for path in paths]
    if twice := [path for path, file in zip(paths, files, strict=True) if files.count(file) > 1]:
        raise InputError(f"two outputs name the same file, {twice[0]!r}")


def draw_saved(pictures: Sequence[Picture], paths: Sequence[str], data: str | None) -> None:
    from jaxreg.data.tables import find_files

    if not pictures:
        raise InputError("name a picture, as in --plot overview.png")
    if len(paths) > 1 and (lone := [each.name for each in pictures if each.name != "fitted_curves"]):
        raise InputError(f"{lone[0]} draws one result. To compare several, use --plot fitted_curves:FILE")
    inputs = [*map(Path, paths), *(find_files(data) if data else ())]
    check_paths(pictures, [], inputs)
    stems = [Path(path).stem for path in paths]
    names = stems if len(set(stems)) == len(stems) else paths
    draw_all(pictures, dict(zip(names, map(studies.load_either, paths), strict=True)), inputs, data)


def draw_all(
    pictures: Sequence[Picture],
    results: Mapping[str, Fit | Sweep],
    inputs: Sequence[Path],
    data: str | None = None,
) -> None:
    """One picture that the result turns out not to have does not cost the others."""
    subject, failures = results if len(results) > 1 else next(iter(results.values())), []
    for picture in pictures:
        try:
            _draw(picture, subject, inputs, data)
        except InputError as error:
            failures.append(f"{picture.path} was not drawn: {error}")
    if failures:
        raise InputError(". ".join(failures))


def _draw(picture: Picture, subject: object, inputs: Sequence[Path], data: str | None) -> None:
    from jaxreg.plots.panels import figure_of
    from jaxreg.results.output import replacing

    plot = getattr(jaxreg.plots, picture.name)
    rows = {"X": data} if "X" in inspect.signature(plot).parameters else {}
    figure = figure_of(plot, subject, **picture.keywords, **rows)
    with replacing(picture.path, inputs) as image:
        figure.savefig(image, format=picture.format, dpi=120)
