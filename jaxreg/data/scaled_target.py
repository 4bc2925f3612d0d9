"""`scale_target`: the data and their survey, as they would be had y been given as z-scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.data.dataset import Batch, Dataset
from jaxreg.data.design import Design
from jaxreg.data.parts import Part
from jaxreg.data.survey import Survey

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector


class TargetScale(NamedTuple):
    centre: float = 0.0
    spread: float = 1.0

    def apply(self, y: Vector) -> Vector:
        return (y - self.centre) / self.spread

    def undo(self, z: Vector) -> Vector:
        return z * self.spread + self.centre

    def of_design(self, design: Design) -> Design:
        return Design(design.features, np.append(design.origin[:-1], self.apply(design.origin[-1])))

    def of_part(self, part: Part) -> Part:
        """Its y is measured from the design's origin, which takes up the centre."""
        summary = part.summary
        return part._replace(
            summary=summary._replace(mean_Y=summary.mean_Y / self.spread, Y=summary.Y / self.spread)
        )


UNSCALED = TargetScale()


def z_scale(survey: Survey, parts: Sequence[int], is_centred: bool, ddof: int) -> TargetScale:
    """From these parts alone. A constant y keeps its size."""
    summary = survey.merged(parts).summary
    mean = float(summary.mean_Y + survey.design.origin[-1])
    deviation = float(np.linalg.norm(summary.Y) / np.sqrt(summary.weight - ddof))
    return TargetScale(mean * is_centred, deviation if 4 * EPS * abs(mean) < deviation < np.inf else 1.0)


@dataclass(frozen=True, kw_only=True)
class ScaledDataset(Dataset):
    target: TargetScale

    @staticmethod
    def of(dataset: Dataset, target: TargetScale) -> ScaledDataset:
        return ScaledDataset(
            **{each.name: getattr(dataset, each.name) for each in fields(Dataset)}, target=target
        )

    def batches(self, progress: Callable[[float], None] | None = None) -> Iterator[Batch]:
        for batch in super().batches(progress):
            yield batch._replace(y=self.target.apply(batch.y.astype(float)))  # type: ignore[union-attr, arg-type]


@dataclass(frozen=True, kw_only=True)
class ScaledSurvey(Survey):
    given: Survey
    target: TargetScale

    @staticmethod
    def of(survey: Survey, target: TargetScale) -> ScaledSurvey:
        X, y = survey.sample
        scaled = replace(
            survey,
            design=target.of_design(survey.design),
            sample=(X, target.apply(y)),
            targets=target.apply(survey.targets),
        )
        return ScaledSurvey(**vars(scaled), given=survey, target=target)

    def merged(self, parts: Sequence[int]) -> Part:
        return self.target.of_part(self.given.merged(parts))
