"""The losses that `loss=` takes, as themselves or by name: "poisson", "huber:2", "quantile:0.9".

Each is a function `loss(prediction, y)` for each row, and knows its link, its valid targets and its
closed-form `derivative`. Any other such function serves as a loss too.
"""

from jaxreg.core.losses.absolute import absolute as absolute
from jaxreg.core.losses.huber import huber as huber
from jaxreg.core.losses.logistic import logistic as logistic
from jaxreg.core.losses.loss import Loss as Loss
from jaxreg.core.losses.poisson import poisson as poisson
from jaxreg.core.losses.quantile import quantile as quantile
from jaxreg.core.losses.squared import squared as squared
