"""Score predictions that are in memory, as `r2` scores those of the training rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.deviance import deviance_of, mean_loss
from jaxreg.core.losses.loss import Loss
from jaxreg.core.losses.squared import Squared
from jaxreg.core.objectives.passes import Block
from jaxreg.data.rows import held
from jaxreg.data.targets import typical
from jaxreg.run.functions import require_targets
from jaxreg.runtime import running

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector


def share_explained(loss: Loss, prediction: Vector, y: Vector, weight: Vector | None = None) -> float:
    require_targets(loss, y, "y")
    if isinstance(loss, Squared) and weight is None:
        if y.min() == y.max():
            return float(np.allclose(prediction, y, rtol=1e-6, atol=0))
        return float(1 - np.mean((prediction - y) ** 2) / y.var())
    with running() as runtime:
        rows = held(runtime, Block(prediction[:, None], y, weight), features=1, parameters=1)
        deviance = deviance_of(loss, rows, *typical(y, 0))
        return float(deviance.share_explained(mean_loss(loss, rows, lambda block: block.X[:, 0])[0]))
