"""One group of trials on one set of training rows: all the data, or a fold's. It poses their objectives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxreg.core.least_squares import LeastSquares
from jaxreg.core.losses.function import Function
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objective import Objective
from jaxreg.core.objectives.linear import Linear
from jaxreg.core.objectives.nonlinear import Nonlinear, flattened
from jaxreg.core.objectives.passes import Block, InPasses
from jaxreg.core.rowwise import cells_per_row, require_rowwise_loss, require_rowwise_model, trace_model
from jaxreg.core.traced import Traced, fingerprint
from jaxreg.data.dataset import Dataset
from jaxreg.data.parts import pose_part
from jaxreg.data.rows import SharedRows, rows_of
from jaxreg.data.scaled_target import UNSCALED, ScaledDataset, ScaledSurvey, TargetScale, z_scale
from jaxreg.data.survey import Survey
from jaxreg.data.targets import Typical, typical
from jaxreg.run.driver import Leg
from jaxreg.run.functions import require_targets, tracing
from jaxreg.run.ledger import Page
from jaxreg.run.options import Options
from jaxreg.run.plan import Group
from jaxreg.runtime import Runtime

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix, Vector

# Features this near to 0, in deviations, lose few digits uncentred, and a pass then copies nothing.
_NEAR_ZERO = 100


class Test(NamedTuple):
    """What a fold holds out."""

    parts: list[int]
    marks: Indices  # the steps at which its error is measured


@dataclass(frozen=True)
class Task:
    dataset: Dataset
    survey: Survey
    parts: list[int]  # of the survey, to train on
    group: Group
    runtime: Runtime
    page: Page = field(default_factory=Page)
    test: Test | None = None
    legs: tuple[Leg, ...] = ()  # if its descents are to pause
    whole: Task | None = None  # the task that this is a part of, which checks and traces the user's functions

    @property
    def options(self) -> Options:
        return self.group.options

    def part(self, name: str, **changes: Any) -> Task:
        """On fewer rows, or with fewer trials or steps."""
        return replace(
            self, **changes, page=self.page.under(name), whole=self.whole or self
        ).with_its_target()

    def with_its_target(self) -> Task:
        """In z-scores if that was asked for, by the mean and the deviation of this task's own rows."""
        if not self.options.scale_target:
            return self
        target = z_scale(self.given_survey, self.parts, self.options.intercept, self.options.ddof)
        dataset, survey = ScaledDataset.of(self.dataset, target), ScaledSurvey.of(self.given_survey, target)
        return replace(self, dataset=dataset, survey=survey)

    @property
    def target(self) -> TargetScale:
        """From the y of this task to the user's."""
        return self.survey.target if isinstance(self.survey, ScaledSurvey) else UNSCALED

    @property
    def given_survey(self) -> Survey:
        return self.survey.given if isinstance(self.survey, ScaledSurvey) else self.survey

    @cached_property
    def problem(self) -> LeastSquares:
        """Every objective takes its scaling and its rank from here."""
        if self.whole is not None and self.whole.parts == self.parts:
            return self.whole.problem
        options, part = self.options, self.survey.merged(self.parts)
        return pose_part(part, self.survey.design, options.scaling, options.intercept, options.ddof)

    @cached_property
    def typical_y(self) -> Typical:
        return self.whole.typical_y if self.whole else typical(self.survey.targets, self.problem.deviation_y)

    @cached_property
    def model(self) -> Traced | None:
        if self.whole is not None:
            return self.whole.model
        if self.options.model is None:
            return None
        model = self.runtime.hosts.each(self._traced_model)

        def describe() -> dict[str, str]:
            return {"model": model.digest(), "init": str(fingerprint(flattened(self.options.init)))}

        self.runtime.hosts.require_same(describe)
        self.page.under("model").require_same(describe)
        return model

    @cached_property
    def model_for_blocks(self) -> Callable[[int], Traced | None]:
        """Of a given length."""
        if self.whole is not None:
            return self.whole.model_for_blocks
        return cache(partial(_model_for_blocks, self.options, len(self.survey.design.features.terms)))

    @cached_property
    def model_width(self) -> int:
        """The numbers that it makes for each row."""
        if self.whole is not None:
            return self.whole.model_width
        if self.model is None or self.options.model is None:
            return 0
        with tracing("model"):
            return cells_per_row(self.options.model, self.model)

    @cached_property
    def rows(self) -> SharedRows:
        if self.whole is not None and self.whole.parts == self.parts:
            return self.whole.rows
        self._check_loss(rows := self.rows_of(self.parts))
        return rows

    def rows_of(self, parts: list[int]) -> SharedRows:
        """In this task's units: centred features plus `shift`, or the scaled ones of a user's model."""
        design, source = self.survey.design, (self.dataset, self.survey, parts, self.runtime)
        if self.options.model is None:
            is_raw = self.shift.any() or not design.origin[1:-1].any()
            return rows_of(*source, design.uncentred() if is_raw else design, len(self.shift) + 1)
        scaling = None if self.options.scaling == "none" else self.problem.scaling()
        return rows_of(*source, design.uncentred(), len(flattened(self.options.init)), scaling)

    @cached_property
    def shift(self) -> Vector:
        design = self.survey.design
        is_near_zero = design.features.is_linear and self.problem.columns.remoteness.max() <= _NEAR_ZERO
        return design.centring.offset * is_near_zero

    def line(self, coefficients: Vector) -> Vector:
        """[bias, slopes] on `rows`."""
        bias = coefficients[0] + self.survey.design.origin[-1] - self.shift @ coefficients[1:]
        return np.append(bias, coefficients[1:])

    def coefficients(self, line: Vector) -> Vector:
        return np.append(line[0] - self.survey.design.origin[-1] + self.shift @ line[1:], line[1:])

    def linear_params(self, coefficients: Vector) -> Vector:
        """Parameters of the `Linear` objective that predict as these coefficients do."""
        slopes = coefficients[1:]
        if not self.problem.has_full_rank:
            slopes = self.problem.projection @ slopes
        if not self.options.intercept:
            return slopes
        # Other slopes with the same centred predictions may have another mean.
        exchanged = coefficients[1:] - self._linear_maps[0][1:, 1:] @ slopes
        return np.append(
            self.line(coefficients)[0] + (self.problem.basis.mean_X + self.shift) @ exchanged, slopes
        )

    def objective(self, loss: Loss, l2: float) -> InPasses:
        rows, (middle, spread) = self.rows, self.typical_y
        objective = Objective(loss, l2 / rows.weight, self.model)
        shape = loss.shape(self.survey.targets, spread)
        unit, size = (spread, max(spread, abs(middle))) if shape.is_least_at_y else (1.0, 1.0)
        if self.model is not None:
            return Nonlinear(objective, rows, shape, unit, size)
        linear = Linear(objective, rows, shape, unit, size, *self._linear_maps)
        is_misjudged = isinstance(loss, Function) and shape.kink and not linear.has_its_kink_in_every_row()
        return replace(linear, shape=shape._replace(kink=None)) if is_misjudged else linear

    @cached_property
    def _linear_maps(self) -> tuple[Matrix, Matrix, Matrix]:
        """With dependent features, slopes keep to the subspace of those that are shortest when scaled."""
        problem, summary = self.problem, self.problem.summary
        slopes = np.eye(len(self.shift)) if problem.has_full_rank else problem.principal.readout
        lift = np.pad(slopes, ((1, 0), (int(self.options.intercept), 0)))
        lift[0, 0] = self.options.intercept
        moments = np.pad(summary.X / summary.weight**0.5, ((1, 0), (1, 0)))
        moments[0] = np.append(1, summary.mean_X + self.shift)
        return lift, moments, problem.basis.scaled_weights(lift[1:].T).T

    def _traced_model(self) -> Traced:
        assert self.options.model is not None
        design, init = self.survey.design, self.options.init
        with tracing("model"):
            model = trace_model(self.options.model, init, len(design.features.terms))
            if len(X := self.survey.sample[0]):
                features = np.asarray(design.uncentred().expand(X)[1:-1].T)
                require_rowwise_model(model, init, np.asarray(self.problem.scaling().apply(features)))
        return model

    def _check_loss(self, rows: SharedRows) -> None:
        loss, y = self.options.loss, self.survey.targets
        if isinstance(loss, Function):
            with tracing("loss"):
                require_rowwise_loss(loss.traced, y + np.cos(np.arange(len(y))) * self.typical_y.spread, y)

        def check_targets(block: Block) -> Vector:
            require_targets(loss, np.asarray(block.y), self.dataset.schema.target)
            return np.zeros(())

        if loss.targets != Loss.targets:
            rows.total(check_targets)


def _model_for_blocks(options: Options, features: int, length: int) -> Traced | None:
    if options.model is None:
        return None
    with tracing("model"):
        return trace_model(options.model, options.init, features, length)
