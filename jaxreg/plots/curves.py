"""How descent went, step by step: on the training rows, and on those held out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxreg.errors import InputError, option
from jaxreg.plots import settings, traces
from jaxreg.plots.canvas import BLUE, PALE, RED, axes, finish, is_wide, limit_heights
from jaxreg.plots.rules import draw_optima
from jaxreg.plots.selection import Selection, select
from jaxreg.plots.traces import CEILING, Trace
from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

    from jaxreg.core.arrays import Vector


class Curve(NamedTuple):
    trace: Trace
    fate: str
    label: str = ""  # A curve with none is background.
    colour: ColorType = PALE
    is_best: bool = False


def learning_curves(
    result: Fit | Sweep,
    ax: Axes | None = None,
    *,
    trials: Sequence[int] | None = None,
    where: Mapping[str, object] | None = None,
) -> Axes:
    """The cost at each step. Of a sweep: each setting, with a band over its seeds, or else these `trials`.

    `where`, such as `{"optimizer": "adam"}`, keeps the settings that have those values.
    """
    if not isinstance(result, Sweep):
        return _learning_curve(result, axes(ax))
    selection, ax = select(result, trials, where), axes(ax)
    curves, title = _curves(selection, traces.training), selection.title("Learning curves")
    is_noisy = [each.fate != "diverged" and traces.is_noisy(each.trace) for each in curves]
    for at in np.flatnonzero(is_noisy):
        curves[at] = curves[at]._replace(trace=traces.smoothed(curves[at].trace))
    sound = selection.named[selection.named.fate == ""]
    _draw(ax, curves, _top(curves))
    _scale_y(ax, _top(curves), draw_optima(ax, sound.cost, sound.gap, most=1))
    _scale_steps(ax, result)
    return finish(
        ax, title, "step", "training cost" + ", smoothed" * any(is_noisy), is_crowded=len(curves) > 3
    )


def held_out_curves(
    result: Sweep,
    ax: Axes | None = None,
    *,
    trials: Sequence[int] | None = None,
    where: Mapping[str, object] | None = None,
) -> Axes:
    """`learning_curves`, for the validation error. The chart leaves off their first, steep fall."""
    if not has_held_out_curves(settings.as_sweep(result)):
        raise InputError(f"held-out curves come from a sweep that descends, with {option('cv', 5)}")
    selection, ax = select(result, trials, where), axes(ax)
    curves = _curves(selection, traces.held_out)
    top = min(_near_the_ends(curves), _top(curves))
    _draw(ax, curves, top)
    _scale_y(ax, top)
    _scale_steps(ax, result)
    measure = settings.title_of(settings.measure_of(result))
    return finish(ax, selection.title("Held-out curves"), "step", measure, is_crowded=len(curves) > 3)


def has_held_out_curves(sweep: Sweep) -> bool:
    return sweep.cv_history is not None and bool(np.isfinite(sweep.cv_history[:, 1:]).any())


def _learning_curve(fit: Fit, ax: Axes) -> Axes:
    has_diverged = fit.status == "diverged"
    label = "cost" if np.isnan(fit.learning_rate) else f"α = {fit.learning_rate:.3g}"
    _draw(ax, [Curve(traces.of_fit(fit), "diverged" * has_diverged, label, BLUE)], CEILING)
    _scale_y(ax, CEILING, draw_optima(ax, [fit.cost], [fit.gap], most=not has_diverged))
    _scale_x(ax, np.array([fit.steps]), fit.record_every)
    return finish(ax, f"Learning curve: {fit.status.replace('_', ' ')}", "step", "cost")


def _curves(selection: Selection, trace_of: Callable[[Sweep, int], Trace]) -> list[Curve]:
    sweep, named = selection.sweep, selection.named

    def pooled(trial: int) -> Trace:
        seeds = selection.seeds_of(trial)
        is_cut = np.isin(sweep.columns["status"][seeds], ["diverged", "pruned", "interrupted"])
        return traces.pooled([trace_of(sweep, seed) for seed in seeds.tolist()], is_cut)

    is_best = named.is_best & (selection.out_of > 1)
    looks = zip(named.fate, selection.labels(), selection.colours(), is_best, strict=True)
    curves = [Curve(pooled(trial), *look) for trial, look in zip(named.index, looks, strict=True)]
    curves += [Curve(pooled(trial), fate) for trial, fate in selection.background.fate.items()]
    return [curve for curve in curves if len(curve.trace.steps)]


def _top(curves: list[Curve]) -> float:
    """Where a diverging curve leaves the chart."""
    sound = [abs(each.trace.values).max() for each in curves if each.label and each.fate != "diverged"]
    return 10 * float(max(*sound, 1e-300)) if sound else CEILING


def _near_the_ends(curves: list[Curve]) -> float:
    """A height that leaves room for the ends of the named curves, and of half of all."""
    sound = [each for each in curves if each.fate != "diverged"]
    ends = np.array([abs(each.trace.values[:, -1]).max() for each in sound])
    is_named = [bool(each.label) for each in sound]
    return float(2.5 * ends.max(where=is_named, initial=np.median(ends)) or CEILING) if sound else CEILING


def _draw(ax: Axes, curves: list[Curve], top: float) -> None:
    from matplotlib.lines import Line2D

    for (steps, values), fate, label, colour, is_best in curves:
        mean = values.mean(axis=0)
        if not label:  # An artist that is only added leaves the limits alone.
            ax.add_artist(Line2D(steps, mean, color=colour, lw=0.7, zorder=1))
            continue
        style: dict[str, Any] = {"lw": 2.4 if is_best else 1.3, "marker": "|" if fate else "."}
        if fate == "diverged":  # Follow it until it leaves the chart for good.
            count = 2 + np.flatnonzero(mean < top).max(initial=-1)
            steps, mean = steps[:count], np.fmin(mean[:count], top)
            style |= {"ls": "--", "marker": "x", "mec": RED, "clip_on": False, "in_layout": False}
        elif len(values) > 1:
            ax.fill_between(steps, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.2, lw=0)
        label += f" ({fate})" * bool(fate) + " (best)" * is_best
        ax.plot(steps, mean, color=colour, markevery=[-1], label=label, zorder=2 + is_best, **style)


def _scale_y(ax: Axes, top: float, optima: Vector | None = None) -> None:
    low = np.min(optima if optima is not None else [], initial=ax.dataLim.y0)
    limit_heights(ax, low, min(ax.dataLim.y1, top), is_cut=ax.dataLim.y1 >= top)


def _scale_steps(ax: Axes, sweep: Sweep) -> None:
    """From the whole sweep, so that all its panels agree."""
    steps, is_sound = sweep.columns["steps"], ~np.isin(sweep.columns["status"], ["diverged", "interrupted"])
    first = sweep.cv_steps[1] if sweep.cv_steps is not None and has_held_out_curves(sweep) else 0
    _scale_x(ax, steps[is_sound] if is_sound.any() else steps, max(first, sweep.record_every))


def _scale_x(ax: Axes, ends: np.ndarray, first: int) -> None:
    last = max(ends.max(), ax.dataLim.x1, 1)
    if last > 1000 * first or is_wide(np.maximum(ends, first)):
        ax.set_xscale("symlog", linthresh=first, linscale=0.5)
        ax.set_xlim(0, 1.3 * last)
    else:
        ax.locator_params(axis="x", integer=True)
        ax.set_xlim(-0.03 * last, 1.03 * last)
