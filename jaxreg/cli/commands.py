"""The commands. Each imports what it needs, so that `--help` waits for nothing."""

import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxreg
from jaxreg.cli import cache, flags, pictures, predictions, signals, studies
from jaxreg.cli.flags import Flag
from jaxreg.errors import FitWarning, InputError, Interrupted, options_spelt

OK, FAILED, BAD_INPUT = 0, 1, 2

app = typer.Typer(
    help="Linear and polynomial regression on JAX. With no FILE, a command uses a synthetic table of houses.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def command(options: dict[str, Flag], required: tuple[str, ...] = ()) -> Callable[[Callable[..., int]], None]:
    """Register a function that takes the paths and then the options given, and returns the exit status."""

    def parameter(name: str, kind: object, about: object, default: object = None) -> Parameter:
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, about])

    kinds = {name: list[str] if name == "saved" else str for name in required}
    paths = [
        parameter(name, kinds[name], typer.Argument(metavar=name.upper()), Parameter.empty) for name in kinds
    ]
    parameters = paths or [
        parameter(
            "file",
            str | None,
            typer.Argument(metavar="FILE", help="A file, a glob, a Parquet folder, or - for standard input."),
        )
    ]
    for name, flag in options.items():
        kind = bool | None if flag.metavar is None else list[str] | None if flag.repeats else str | None
        spellings = flag.spellings or ("--" + name.replace("_", "-"),)
        about = typer.Option(*spellings, help=flag.help, metavar=flag.metavar, show_default=False)
        parameters.append(parameter(name, kind, about))

    def register(function: Callable[..., int]) -> None:
        def run(**given: Any) -> None:
            files = [given.pop(name) for name in required or ("file",)]
            files = [_bundled_table() if file is None else file for file in files]
            raise typer.Exit(_guarded(lambda: function(*files, **flags.translate(options, given))))

        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(function.__name__, help=function.__doc__)(run)

    return register


@command(flags.DATA | flags.DESCENT | flags.JSON | flags.KEEP | flags.READ)
def fit(file: str, **options: Any) -> int:
    """Fit by gradient descent."""
    return _estimate(jaxreg.fit, file, **options)


@command(flags.DATA | flags.INFERENCE | flags.JSON | flags.KEEP | flags.READ)
def solve(file: str, **options: Any) -> int:
    """Solve exactly, with standard errors."""
    return _estimate(jaxreg.solve, file, **options)


@command(flags.DATA | flags.DESCENT | flags.STUDY | flags.JSON | flags.KEEP | flags.READ)
def sweep(file: str, **options: Any) -> int:
    """Try many learning rates at once. Give any option a list, such as --l2 0,1,10, to vary it too."""
    if "trials" in options:
        options["trials"] = studies.read_trials(listing := options["trials"])
        options["also_read"] = [Path(listing)]
    return _estimate(jaxreg.sweep, file, **options)


@command(flags.DATA | flags.JSON | flags.READ)
def check(file: str, target: str | None = None, json: bool = False, **options: Any) -> int:
    """Check autodiff and the compiled loop against their closed forms."""
    from jaxreg.checking import check_data
    from jaxreg.cli import report

    with signals.interruptible():
        result = check_data(file, target, **options)
    print(report.as_json(result) if json else report.check_text(result))
    return OK if result["ok"] else FAILED


@command(predictions.FLAGS | flags.OUTPUT | flags.READ, required=("model", "file"))
def predict(model: str, file: str, output: str | None = None, **options: Any) -> int:
    """Write a saved model's predictions as CSV, a row for each row of FILE."""
    from jaxreg.results.output import replacing

    table = predictions.output_of(jaxreg.load(model), file, **options)
    with (
        replacing(output, [Path(model), *_files_of(file)])
        if output not in (None, "-")
        else nullcontext(sys.stdout.buffer) as out
    ):
        table.write(out)
    return OK


@command(flags.JSON, required=("result",))
def show(result: str, json: bool = False) -> int:
    """Print a saved model or sweep."""
    from jaxreg.cli import report

    print(report.result(studies.load_either(result), json))
    return OK


@command(flags.PLOT | flags.ROWS, required=("saved",))
def plot(saved: list[str], plot: Sequence[pictures.Picture] = (), data: str | None = None) -> int:
    """Draw a saved model or sweep. With --plot fitted_curves:FILE, several models share one scatter."""
    pictures.draw_saved(plot, saved, data)
    return OK


def _estimate(
    method: "Callable[..., jaxreg.Fit | jaxreg.Sweep]",
    file: str,
    target: str | None = None,
    json: bool = False,
    plot: Sequence[pictures.Picture] = (),
    save: str | None = None,
    save_sweep: str | None = None,
    also_read: Sequence[Path] = (),
    test: Sequence[str] = (),
    **options: Any,
) -> int:
    from jaxreg.cli import report

    inputs = [*_files_of(file), *also_read]
    pictures.check_paths(plot, [save, save_sweep, options.get("checkpoint")], inputs)
    pictures.refuse_misfits(plot, method.__name__, options)
    if save is not None and method is jaxreg.sweep and "cv" not in options:
        _require_a_winner(options)

    try:
        with signals.interruptible():
            result = method(file, target, **options)
    except Interrupted as interruption:
        print(report.result(interruption.sweep, json))
        raise
    if save_sweep is not None and isinstance(result, jaxreg.Sweep):
        result.save(save_sweep)
    try:
        tests = [result.test(test)] if test and isinstance(result, jaxreg.Fit) else []
    except InputError:  # A misspelt name must not cost the fit.
        print(report.result(result, json, options), flush=True)
        raise
    print(report.result(result, json, options, tests), flush=True)
    statuses = result.columns["status"] if isinstance(result, jaxreg.Sweep) else [result.status]
    has_failed = all(status in ("diverged", "unbounded") for status in statuses)
    if save is not None and has_failed:
        _notify(f"{save} was not written: there is no model to save.")
    elif save is not None:
        (result.best if isinstance(result, jaxreg.Sweep) else result).save(save)
    pictures.draw_all(plot, {file: result}, inputs)
    return FAILED if has_failed else OK


def _require_a_winner(options: dict[str, Any]) -> None:
    from jaxreg.results.ranking import why_costs_differ

    if reason := why_costs_differ(studies.planned_grid(options, "sweep")):
        raise InputError(f"--save needs a best trial. {reason}")


def _guarded(work: Callable[[], int]) -> int:
    with warnings.catch_warnings(action="always", category=FitWarning), options_spelt(flags.spell):
        warnings.showwarning = _show_warning
        try:
            return work()
        except (InputError, OSError, MemoryError) as error:
            _notify(f"error: {str(error) or 'out of memory'}")
            return BAD_INPUT
        except KeyboardInterrupt:
            _notify("Interrupted.")
            return signals.INTERRUPTED


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    if not cache.mended(str(message)):
        _notify(f"note: {message}")


def _notify(message: str) -> None:
    with suppress(OSError):  # Nobody is listening, and the result still counts.
        print(_as_text(message), file=sys.stderr)


def _as_text(message: str) -> str:
    """One line, in which no name of a file or column can steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message.replace("\n", " "))


def _files_of(file: str) -> list[Path]:
    from jaxreg.data.tables import find_files

    return list(find_files(file))


def _bundled_table() -> str:
    package = Path(jaxreg.__file__).parent
    # A wheel has it inside the package; a checkout, beside it.
    return str(next(filter(Path.exists, (package / "housing.csv", package.parent / "data/housing.csv"))))
