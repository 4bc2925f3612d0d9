"""`Regressor`: `fit` and `solve` as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import check_array
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "jaxreg.sklearn needs scikit-learn 1.6+: install jaxreg's sklearn extra, or scikit-learn itself"
    ) from error

from jaxreg import fit, solve
from jaxreg.data.arrays import as_vector, is_pandas
from jaxreg.errors import InputError

_METHODS = {"descent": fit, "solve": solve}


class Regressor(RegressorMixin, BaseEstimator):
    """Regression by `jaxreg.fit` (method="descent") or `jaxreg.solve` (method="solve").

    `optimizer_options` holds the optimizer's keywords, such as {"momentum": 0.9}. The other parameters are
    the options of those functions; None leaves one at its default.

    Once fitted, `result_` is the `Fit`, `coef_` and `intercept_` are its weights (one for each term) and
    bias in original units, and `n_iter_` is its number of steps.
    """

    def __init__(
        self,
        *,
        method: str = "descent",
        features: Sequence[str] | None = None,
        degree: int = 1,
        scale: str = "auto",
        intercept: bool = True,
        l2: float = 0.0,
        learning_rate: Any = None,
        steps: int | None = None,
        max_steps: int | None = None,
        epsilon: float | None = None,
        optimizer: Any = None,
        optimizer_options: Mapping[str, Any] | None = None,
        loss: Callable[..., Any] | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.method = method
        self.features = features
        self.degree = degree
        self.scale = scale
        self.intercept = intercept
        self.l2 = l2
        self.learning_rate = learning_rate
        self.steps = steps
        self.max_steps = max_steps
        self.epsilon = epsilon
        self.optimizer = optimizer
        self.optimizer_options = optimizer_options
        self.loss = loss
        self.batch_size = batch_size
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        # To the library, scale=None means no scaling.
        given = self.get_params(deep=False).items()
        options = {name: value for name, value in given if value is not None or name == "scale"}
        method, keywords = options.pop("method", None), options.pop("optimizer_options", {})
        if method not in _METHODS:
            raise InputError(f"method is {method!r}; it must be 'descent' or 'solve'")
        X = self._checked(X, reset=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, input_name="y", estimator=self)
        if sample_weight is not None:
            sample_weight = as_vector(sample_weight, "sample_weight")
            if not sample_weight.any():
                raise InputError("sample_weight is zero in every row; at least one must be above zero")
        result = _METHODS[method](X, y, sample_weight=sample_weight, progress=False, **options, **keywords)
        self.result_, self.n_iter_ = result, result.steps
        self.coef_, self.intercept_ = result.weights, result.bias
        return self

    def predict(self, X: Any) -> Any:
        """NaN for a row with a missing value."""
        check_is_fitted(self, "result_")
        return self.result_.predict(self._checked(X, reset=False))

    def _checked(self, X: Any, *, reset: bool) -> Any:
        # A DataFrame keeps its names and text columns. The library's one pass finds what is not finite.
        is_frame = is_pandas(X, "DataFrame")
        return validate_data(self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
