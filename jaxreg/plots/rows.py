"""What a plot takes from a fit: its rows, and its problem before and after scaling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.least_squares import LeastSquares
from jaxreg.data.dataset import Batch, reopen_dataset
from jaxreg.data.design import Design
from jaxreg.data.parts import Part, pose_part, summarise_part
from jaxreg.data.reading import read_options
from jaxreg.data.scaled_target import TargetScale
from jaxreg.errors import InputError, listing, option
from jaxreg.plots.canvas import BLUE
from jaxreg.results import Fit, Sweep
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxreg.core.arrays import Matrix, Vector
    from jaxreg.run.arguments import Data

MOST_POINTS = 2000


class Points(NamedTuple):
    X: Matrix
    y: Vector

    @property
    def batch(self) -> Batch:
        return Batch(self.X, self.y, None, 0)


def fit_of(result: Fit | Sweep) -> Fit:
    return result.best if isinstance(result, Sweep) else result


def has_rows(fit: Fit) -> bool:
    return fit.training is not None and len(fit.training.survey.sample[1]) > 0


def rows_of(fit: Fit, X: Data | None, y: object, most: int | None = None) -> Points:
    """Complete rows, evenly spaced: the caller's, or those that the fit kept."""
    if X is not None:
        dataset = reopen_dataset(fit.predictor.design.features.schema, X, y, read_options({}))
        parts = [(part.X, np.zeros(len(part.X)) if part.y is None else part.y) for part in dataset.batches()]
    elif fit.training is not None:
        parts = [fit.training.survey.sample]
    else:
        raise InputError(
            f"a loaded or unpickled fit holds no rows. Pass {option('X', 'FILE')}, with its target"
        )
    table = np.concatenate([np.column_stack(part) for part in parts] or [np.empty((0, 1))], dtype=float)
    if not len(table := table[np.isfinite(table).all(axis=1)]):
        raise InputError("there is no complete row to plot. Pass X= and y=")
    table = table[:: -(-len(table) // (most or len(table)))]
    return Points(table[:, :-1], table[:, -1])


def draw_dots(ax: Axes, x: Vector, y: Vector, label: str = "", colour: str = BLUE) -> None:
    size, alpha = (28, 1) if len(x) <= 100 else (12, 0.5)
    ax.scatter(x, y, size, color=colour, alpha=alpha, lw=0, label=label)


def before_and_after(fit: Fit, X: Data | None, y: object) -> dict[str, LeastSquares]:
    """By title: the problem unscaled, and in the fit's scaling, or as z-scores if it had none."""
    design, after = fit.predictor.design, "zscore" if fit.scale == "none" else fit.scale
    scales, ddof = {"Unscaled": "none", f"Scaled ({after})": after}, fit.training.ddof if fit.training else 0
    with float64():
        if X is None and fit.training is not None:
            part = fit.training.survey.whole
        else:
            part = summarise_part(design, rows_of(fit, X, y).batch, None, wants_extremes=True)
        if fit.target_spread != 1:  # so that the cost and θ are the fit's own
            part, design = _in_z_scores(part, design, fit)
        return {title: pose_part(part, design, scale, fit.intercept, ddof) for title, scale in scales.items()}


def _in_z_scores(part: Part, design: Design, fit: Fit) -> tuple[Part, Design]:
    target = TargetScale(float(part.summary.mean_Y + design.origin[-1]) * fit.intercept, fit.target_spread)
    return target.of_part(part), target.of_design(design)


def position_of(name: str, names: Sequence[str], argument: str) -> int:
    if name not in names:
        raise InputError(f"{argument}: the model has no {name!r}. It has {listing(names)}")
    return names.index(name)


def two_features(fit: Fit, features: Sequence[str] | None) -> list[int]:
    """Their positions. By default, the first two."""
    if len(features := features or fit.feature_names[:2]) != 2 or features[0] == features[1]:
        raise InputError(f"this plot needs two different features, not [{listing(features)}]")
    return [position_of(name, fit.feature_names, "features") for name in features]
