"""`Regressor`: `fit` and `solve` as a scikit-learn estimator."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "jaxreg.sklearn needs scikit-learn 1.6+: install jaxreg's sklearn extra, or scikit-learn itself"
    ) from error

from jaxreg import Fit, fit, solve
from jaxreg.data.arrays import as_vector, is_pandas, is_table
from jaxreg.data.terms import parse_term
from jaxreg.errors import InputError
from jaxreg.results.scoring import share_explained
from jaxreg.run.functions import as_loss

if TYPE_CHECKING:
    import optax

_METHODS: dict[str, Callable[..., Fit]] = {"descent": fit, "solve": solve}


class Regressor(RegressorMixin, BaseEstimator):
    """Regression by `jaxreg.fit` (method="descent") or `jaxreg.solve` (method="solve").

    `optimizer_options` holds the optimizer's keywords, such as {"momentum": 0.9}. The other parameters are
    the options of those functions; None leaves one at its default.

    Once fitted, `result_` is the `Fit`, `coef_` and `intercept_` are its weights and bias in original units,
    and `n_iter_` is its number of steps. `coef_` follows the columns of X, with 0 for one that is not used,
    unless there are terms made from them: then it follows `result_.feature_names`. As with scikit-learn's
    own linear models, a missing value is an error.
    """

    def __init__(
        self,
        *,
        method: str = "descent",
        features: Sequence[str] | None = None,
        degree: int = 1,
        scale: str = "auto",
        intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        learning_rate: "float | optax.Schedule | None" = None,
        steps: int | None = None,
        max_steps: int | None = None,
        epsilon: float | None = None,
        optimizer: "str | optax.GradientTransformation | Callable[..., object] | None" = None,
        optimizer_options: Mapping[str, Any] | None = None,
        loss: Callable[..., Any] | str | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.method = method
        self.features = features
        self.degree = degree
        self.scale = scale
        self.intercept = intercept
        self.l1 = l1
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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        # To the library, scale=None means no scaling.
        given = self.get_params(deep=False).items()
        options = {name: value for name, value in given if value is not None or name == "scale"}
        method, keywords = options.pop("method", None), options.pop("optimizer_options", {})
        if method not in _METHODS:
            raise InputError(f"method is {method!r}; it must be 'descent' or 'solve'")
        table = self._checked(X, reset=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, input_name="y", estimator=self)
        weight = None if sample_weight is None else as_vector(sample_weight, "sample_weight")
        if weight is not None and not weight.any():
            raise InputError("sample_weight is zero in every row; at least one must be above zero")
        result = _METHODS[method](table, y, sample_weight=weight, progress=False, **options, **keywords)
        if result.rows_dropped:
            raise _missing(result.dropped_rows[0])
        self.result_, self.n_iter_ = result, result.steps
        self.coef_, self.intercept_ = (
            self._by_column(result.feature_names, np.asarray(result.weights)),
            result.bias,
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """In the units of y: under a logistic or Poisson loss, probabilities or rates."""
        prediction = self._linear_prediction(X)
        return self.result_.as_response(prediction)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², or for another of `jaxreg.losses` the share of its deviance that is explained."""
        check_is_fitted(self, "result_")
        if not self.result_.has_response:
            raise InputError("this loss is not least at prediction = y, so it has no R². Pass a scorer")
        if self.result_.loss in ("squared", "function"):
            return float(super().score(X, y, sample_weight))
        prediction, actual = self._linear_prediction(X), np.asarray(column_or_1d(y), float)
        weight = None if sample_weight is None else np.asarray(sample_weight, float)
        check_consistent_length(prediction, actual, weight)
        return share_explained(as_loss(self.result_.loss), prediction, actual, weight)

    def _linear_prediction(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "result_")
        prediction = self.result_.predict(self._checked(X, reset=False))
        if (is_missing := np.isnan(prediction)).any():
            raise _missing(int(is_missing.argmax()))
        return prediction

    def _checked(self, X: Any, *, reset: bool) -> ArrayLike:
        """A table keeps its text columns. Its names count only if the estimator was fitted with names."""
        keeps_types = is_pandas(X, "DataFrame") or (is_table(X) and (reset or self._has_names))
        # In `predict` the library's own pass finds what is not finite.
        X = validate_data(self, X, reset=reset, skip_check_array=keeps_types, ensure_all_finite=reset)
        if self._has_names and not is_table(X):  # Its columns are in the order that `fit` saw.
            from pandas import DataFrame

            return DataFrame(X, columns=self.feature_names_in_, copy=False)
        return (
            X.set_axis(range(X.shape[1]), axis=1) if is_pandas(X, "DataFrame") and not self._has_names else X
        )

    @property
    def _has_names(self) -> bool:
        return hasattr(self, "feature_names_in_")

    def _by_column(self, terms: list[str], weights: np.ndarray) -> np.ndarray:
        """scikit-learn takes coef_[j] to belong to column j, so it does wherever the terms allow."""
        default = (f"x{place + 1}" for place in range(self.n_features_in_))
        columns = [name.strip() for name in getattr(self, "feature_names_in_", default)]
        places = {name: place for place, name in enumerate(columns)}
        read = [term if term in places else _only_column(term, places) for term in terms]
        is_selection = all(term in places for term in terms)
        if not (is_selection or (len(read) == len(columns) and set(read) == set(columns))):
            return weights
        spread = np.zeros(len(columns))
        spread[[places[name] for name in read]] = weights
        return spread


def _only_column(term: str, columns: Container[str]) -> str:
    """The one column that a term such as log(a), a^2 or a=Oslo reads, or else nothing."""
    factors = parse_term(term, lambda name: name if name in columns else None) or ()
    read = {factor.column for factor in factors} or {term.partition("=")[0]}
    return read.pop() if len(read) == 1 else ""


def _missing(row: int) -> InputError:
    """Were the row predicted as NaN, each score would be NaN, and a search would keep its first candidate."""
    return InputError(
        f"Input contains NaN or another missing value, in row {row + 1:,}. Regressor does not accept them: "
        "put an imputer before it, or drop those rows"
    )
