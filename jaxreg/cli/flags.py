"""The command line's options, and their translation into the library's."""

import csv
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxreg.cli.pictures import KINDS, parse_picture
from jaxreg.errors import InputError


class Flag(NamedTuple):
    help: str
    metavar: str | None = None  # None for a switch
    parse: Callable[[str], object] | None = None  # of one value, where a sweep may be given several
    spellings: tuple[str, ...] = ()
    repeats: bool = False


def number(text: str) -> float:
    return float(text)


def number_or_path(text: str) -> float | str:
    return text if text == "path" else float(text)


def whole_number(text: str) -> int:
    if not float(text).is_integer():
        raise ValueError
    return int(text) if text.isdigit() else int(float(text))


def number_or_loo(text: str) -> float | str:
    return text if text == "loo" else float(text) if float(text) % 1 else whole_number(text)


READ = {
    "sep": Flag("The separator between cells.", "TEXT"),
    "decimal": Flag("The decimal mark: . or ,", "MARK"),
    "encoding": Flag("The file's encoding, if it is not UTF-8.", "NAME"),
    "na_values": Flag("More marks for a missing value, such as -200.", "A,B", repeats=True),
    "keep_na": Flag("Marks such as NA that are levels in a text column.", "A,B", repeats=True),
    "date_format": Flag("How dates are written, such as %d/%m/%y.", "FORMAT"),
    "sheet": Flag("The sheet of a workbook.", "NAME"),
    "header": Flag("Whether the first row holds names.", spellings=("--header/--no-header",)),
    "names": Flag("Names for the columns, in place of any that the file has.", "A,B", repeats=True),
    "skip_lines": Flag("Lines of the file to pass over, such as 2,5-7,40-", "LINES", repeats=True),
}
DATA = {
    "target": Flag("The column to predict, or a term: log(price). Default: the last.", "NAME"),
    "features": Flag(
        "Terms, such as a,a^2,log(b),a*b,a/b,category(c). Default: all other columns.", "A,B", repeats=True
    ),
    "degree": Flag("Add all products of the features up to this degree.", "N", whole_number),
    "scale": Flag("auto, none, max, mean, zscore or whiten.", "NAME", str),
    "scale_target": Flag(
        "Fit the z-scores of the target. θ and the cost are then in those units.",
        spellings=("--scale-target",),
    ),
    "ddof": Flag("0 or 1: z-scores divide by m − ddof.", "N", whole_number),
    "intercept": Flag(
        "Whether to fit an intercept. Default: yes.", spellings=("--intercept/--no-intercept",)
    ),
    "l1": Flag("The lasso penalty on the scaled weights. In a sweep, path tries 100.", "X", number_or_path),
    "l2": Flag("The ridge penalty on the scaled weights.", "X", number),
    "sample_weight": Flag("The column of row weights.", "NAME"),
    "loss": Flag(
        "squared, absolute, huber[:DELTA], quantile:Q, logistic, poisson, or a name in optax.losses.",
        "NAME",
        str,
    ),
}
DESCENT = {
    "learning_rate": Flag("α. Default: from the curvature.", "X", number, ("--learning-rate", "--alpha")),
    "steps": Flag("Exactly this many updates. Default: until converged.", "N", whole_number),
    "max_steps": Flag("The most updates when --steps is not given.", "N", whole_number),
    "epsilon": Flag("Stop once a step changes the cost by at most this.", "X", number),
    "optimizer": Flag("An optax optimizer: sgd, adam, lbfgs, …", "NAME", str),
    "momentum": Flag("For the optimizer.", "X", number),
    "nesterov": Flag("For the optimizer.", spellings=("--nesterov/--no-nesterov",)),
    "b1": Flag("For the optimizer.", "X", number),
    "b2": Flag("For the optimizer.", "X", number),
    "weight_decay": Flag("For the optimizer.", "X", number),
    "batch_size": Flag("Rows in a minibatch. Default: all.", "N", whole_number),
    "seed": Flag("Shuffles minibatches and folds.", "N", whole_number),
    "record_every": Flag("Keep every Nth cost in the history.", "N", whole_number),
}
STUDY = {
    "cv": Flag(
        "Rank trials by held-out error: in this many folds, on a share such as 0.2, or loo.",
        "N",
        number_or_loo,
    ),
    "trials": Flag("A CSV file with a row of options for each trial.", "FILE"),
    "prune": Flag("Stop trials of poor held-out error early.", spellings=("--prune",)),
    "checkpoint": Flag("Keep the work so far in this file, and resume from it.", "FILE"),
    "save_sweep": Flag("Save the table, the curves and every fit in this file.", "FILE"),
}
INFERENCE = {
    "counts": Flag("The weights count rows. Default: they are relative.", spellings=("--counts",)),
    "cov_type": Flag("nonrobust, or HC0 to HC3 for errors that allow unequal variances.", "NAME"),
    "cluster": Flag("The column that names each row's cluster.", "NAME"),
    "test": Flag(
        "One joint test that all these are 0. A text column stands for its levels.", "A,B", repeats=True
    ),
}
JSON = {"json": Flag("Print one JSON object.", spellings=("--json",))}
PLOT = {
    "plot": Flag(
        "Draw an overview in this PNG, SVG or PDF file; or one picture, as in contours:a.png or "
        f"fitted_curve=age:b.png. Repeat it for more. The pictures: {', '.join(KINDS)}.",
        "[NAME:]FILE",
        parse_picture,
        repeats=True,
    )
}
KEEP = PLOT | {
    "save": Flag("Save the model, or a sweep's best, in this JSON file.", "FILE"),
}
ROWS = {"data": Flag("The table whose rows are drawn. A saved model holds none.", "FILE")}
OUTPUT = {
    "response": Flag("Probabilities or rates, not logits or logs.", spellings=("--response",)),
    "output": Flag("Write to this file, not to standard output.", "FILE"),
}


def spell(name: str, value: object) -> str:
    """An option of the library, as a flag."""
    word = {"y": "target", "X": "data"}.get(name, name).replace("_", "-")
    if value is None or value is True:
        return f"--{word}"
    return f"--no-{word}" if value is False else f"--{word} {shlex.quote(str(value))}"


def translate(flags: dict[str, Flag], given: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as the library takes them."""
    options = {}
    for name, value in given.items():
        if value is None or value == []:
            continue
        flag = flags[name]
        if flag.repeats and flag.parse:
            value = list(map(flag.parse, value))
        elif flag.repeats:  # As in CSV, quotes protect a comma in a name.
            value = [item for row in csv.reader(value, skipinitialspace=True) for item in row]
        elif flag.parse:
            values = [_parsed(name, flag.parse, item.strip()) for item in value.split(",")]
            value = values if len(values) > 1 else values[0]
        options[name] = value
    return options


def _parsed(name: str, parse: Callable[[str], object], text: str) -> object:
    try:
        return parse(text)
    except InputError:
        raise
    except ValueError:
        expected = parse.__name__.replace("_", " ")
        raise InputError(f"--{name.replace('_', '-')} has {text!r}, which is not a {expected}") from None
