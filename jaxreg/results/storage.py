"""The model file: versioned JSON with a checksum. docs/saved-models.md describes it."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxreg.core.scaling import Scaling
from jaxreg.data.dataset import Schema
from jaxreg.data.design import Design, Features
from jaxreg.data.tables import Column
from jaxreg.data.terms import Factor
from jaxreg.engine.predictor import Predictor
from jaxreg.errors import InputError
from jaxreg.results.output import replacing

T = TypeVar("T")

FORMAT, VERSION = "jaxreg-model", 1
MAX_BYTES = 1 << 30
# JSON has no NaN or infinity, so any of these may have been written as text.
_NUMBERS = ["l2", "cost", "gap", "r2", "condition_number", "residual_sd", "degrees_of_freedom"]
_NUMBERS += ["learning_rate", "max_learning_rate", "stable_rate"]
_VECTORS = ("weights", "theta", "history", "stderr")


def save(
    path: str | os.PathLike[str], result: dict[str, Any], predictor: Predictor, inputs: Iterable[Path]
) -> None:
    features = predictor.design.features
    model = {"origin": predictor.design.origin}
    if predictor.scaling is None:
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


def load(path: str | os.PathLike[str], function: Any, init: Any, build: Callable[..., T]) -> T:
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
                f"version {VERSION}. Upgrade jaxreg"
            )
        if content.pop("sha256") != _checksum(content):
            raise InputError(f"{path} is damaged or was edited: its checksum does not match. Save it again")
        result = content["result"]
        result |= {name: float(result[name]) for name in _NUMBERS}
        result |= {name: _array(result[name]) for name in _VECTORS}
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


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _array(values: Any) -> Any:
    return None if values is None else np.array(values, float)


def _predictor(model: dict[str, Any], function: Any, init: Any) -> Predictor:
    schema = model["schema"]
    schema["columns"] = [Column(**each | {"levels": tuple(each["levels"])}) for each in schema["columns"]]
    schema |= {name: tuple(schema[name]) for name in ("columns", "layout", "na_values")}
    terms = tuple(tuple(Factor(*factor) for factor in term) for term in model["terms"])
    design = Design(Features(Schema(**schema), terms), _array(model["origin"]))
    if "coefficients" in model:
        return Predictor(design, _array(model["coefficients"]))
    if function is None:
        raise InputError("this file holds the parameters of your own model. Use jaxreg.load(path, model=…)")
    leaves = [_array(leaf["values"]).reshape(leaf["shape"]) for leaf in model["params"]]
    if init is not None and [np.shape(leaf) for leaf in jax.tree.leaves(init)] != [
        each.shape for each in leaves
    ]:
        raise InputError(
            f"init does not match the saved parameters, of shapes {[each.shape for each in leaves]}"
        )
    params = jax.tree.unflatten(
        jax.tree.structure(_template(model["structure"]) if init is None else init), leaves
    )
    scaling = Scaling(**{name: _array(values) for name, values in model["scaling"].items()})
    return Predictor(design, None, function, params, scaling)


def _structure(tree: Any) -> Any:
    if type(tree) is dict and all(isinstance(key, str | int) for key in tree):
        return {"dict": [[key, _structure(each)] for key, each in tree.items()]}
    if type(tree) in (list, tuple):
        return {type(tree).__name__: [_structure(each) for each in tree]}
    return None if tree is None else "array" if isinstance(tree, np.ndarray | np.generic) else "other"


def _template(structure: Any) -> Any:
    if structure == "other":
        raise InputError("the parameters were in a class of your own. Use jaxreg.load(path, model=…, init=…)")
    if not isinstance(structure, dict):
        return structure
    ((kind, children),) = structure.items()
    if kind == "dict":
        return {key: _template(each) for key, each in children}
    return {"list": list, "tuple": tuple}[kind](map(_template, children))
