"""The model file: versioned JSON with a checksum. docs/saved-models.md describes it."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import numpy as np

from jaxreg.core.basis import Scaling
from jaxreg.core.rowwise import trace_model
from jaxreg.data.dataset import Schema
from jaxreg.data.design import Design, Features
from jaxreg.data.tables import Column
from jaxreg.data.terms import Factor
from jaxreg.errors import InputError
from jaxreg.results.output import replacing
from jaxreg.results.predictor import LinearPredictor, ModelPredictor, Predictor
from jaxreg.run.functions import tracing
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree
    from jaxreg.run.arguments import Model

T = TypeVar("T")

FORMAT, VERSION = "jaxreg-model", 2
MAX_BYTES = 1 << 30
# JSON has no NaN or infinity, so any of these may have been written as text.
_NUMBERS = ["l2", "cost", "gap", "r2", "condition_number", "residual_sd", "degrees_of_freedom"]
_NUMBERS += ["learning_rate", "max_learning_rate", "stable_rate"]
_VECTORS = ("weights", "theta", "history", "stderr")


def save(
    path: str | os.PathLike[str], result: dict[str, Any], predictor: Predictor, inputs: Iterable[Path]
) -> None:
    features = predictor.design.features
    model: dict[str, object] = {"origin": predictor.design.origin}
    if isinstance(predictor, LinearPredictor):
        model["coefficients"] = predictor.coefficients
    else:
        leaves = jax.tree.leaves(predictor.params)
        model["scaling"] = predictor.scaling._asdict()
        model["params"] = [{"shape": np.shape(leaf), "values": np.ravel(leaf)} for leaf in leaves]
        model["structure"] = _structure(predictor.params)
    content = plain({"format": FORMAT, "version": VERSION, "model": model, "result": result}, str)
    schema = vars(features.schema) | {"columns": list(map(vars, features.schema.columns))}
    content["model"] |= {"schema": schema, "terms": features.terms}
    with replacing(path, inputs) as file:
        file.write(json.dumps(content | {"sha256": _checksum(content)}, ensure_ascii=False).encode() + b"\n")


def load(path: str | os.PathLike[str], function: Model | None, init: PyTree, build: Callable[..., T]) -> T:
    file = Path(path).expanduser()
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is too large to be a jaxreg model; the limit is 1 GiB")
    try:
        content = json.loads(file.read_bytes())
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError(f"{path} is not a jaxreg model")
        if content["version"] > VERSION:
            raise InputError(
                f"{path} has format version {content['version']}, from a newer jaxreg; this one reads "
                f"up to version {VERSION}. Upgrade jaxreg"
            )
        if content.pop("sha256") != _checksum(content):
            raise InputError(f"{path} is damaged or was edited: its checksum does not match. Save it again")
        result = content["result"]
        result |= {name: float(result[name]) for name in _NUMBERS}
        result |= {name: _array(result[name]) for name in _VECTORS}
        if content["version"] == 1:
            result["loss"] = _loss_of_version_1(result)
        return build(**result, predictor=_predictor(content["model"], function, init))
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a jaxreg model ({type(error).__name__}: {error})"
        ) from None


def plain(value: Any, non_finite: Callable[[float], Any]) -> Any:
    """`value` in JSON's own types, which have no NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == float and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(each, non_finite) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, non_finite) for each in value]
    return non_finite(value) if isinstance(value, float) and not math.isfinite(value) else value


def _loss_of_version_1(result: dict[str, Any]) -> str:
    """It was not saved. But only the logistic loss had no R², and only least squares had a gap."""
    return "logistic" if math.isnan(result["r2"]) else "function" if math.isnan(result["gap"]) else "squared"


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _array(values: object) -> np.ndarray | None:
    return None if values is None else np.array(values, float)


def _predictor(model: dict[str, Any], function: Model | None, init: PyTree) -> Predictor:
    schema = model["schema"]
    schema["columns"] = [Column(**each | {"levels": tuple(each["levels"])}) for each in schema["columns"]]
    schema |= {name: tuple(schema[name]) for name in ("columns", "layout", "na_values")}
    terms = tuple(tuple(Factor(*factor) for factor in term) for term in model["terms"])
    design = Design(Features(Schema(**schema), terms), np.array(model["origin"], float))
    if "coefficients" in model:
        return LinearPredictor(design, np.array(model["coefficients"], float))
    if function is None:
        raise InputError("this file holds the parameters of your own model. Use jaxreg.load(path, model=…)")
    leaves = [np.array(leaf["values"], float).reshape(leaf["shape"]) for leaf in model["params"]]
    shapes = [leaf.shape for leaf in leaves]
    if init is not None and [np.shape(leaf) for leaf in jax.tree.leaves(init)] != shapes:
        raise InputError(f"init does not match the saved parameters, of shapes {shapes}")
    structure = jax.tree.structure(_template(model["structure"]) if init is None else init)
    params = jax.tree.unflatten(structure, leaves)
    scaling = Scaling(*(_array(model["scaling"][name]) for name in Scaling._fields))  # type: ignore[arg-type]
    with float64(), tracing("model"):
        return ModelPredictor(design, trace_model(function, params, len(terms)), params, scaling)


def _structure(tree: PyTree) -> object:
    if type(tree) is dict and all(isinstance(key, str | int) for key in tree):
        return {"dict": [[key, _structure(each)] for key, each in tree.items()]}
    if type(tree) in (list, tuple):
        return {type(tree).__name__: [_structure(each) for each in tree]}
    return None if tree is None else "array" if isinstance(tree, np.ndarray | np.generic) else "other"


def _template(structure: object) -> PyTree:
    if structure == "other":
        raise InputError("the parameters were in a class of your own. Use jaxreg.load(path, model=…, init=…)")
    if not isinstance(structure, dict):
        return structure
    ((kind, children),) = structure.items()
    if kind == "dict":
        return {key: _template(each) for key, each in children}
    return {"list": list, "tuple": tuple}[kind](map(_template, children))
