"""A fit as plain data, and back. docs/saved-models.md describes it."""

from __future__ import annotations

import math
from base64 import b64decode, b64encode
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.core.basis import Scaling
from jaxreg.core.covariance import Sandwich
from jaxreg.core.rowwise import trace_model
from jaxreg.data.dataset import Schema
from jaxreg.data.design import Design, Features
from jaxreg.data.scaled_target import TargetScale
from jaxreg.data.tables import Column
from jaxreg.data.terms import Factor
from jaxreg.errors import InputError
from jaxreg.results.document import Format
from jaxreg.results.predictor import LinearPredictor, ModelPredictor, Predictor
from jaxreg.run.functions import tracing
from jaxreg.run.models import model_of, start_of
from jaxreg.runtime import float64
from jaxreg.runtime.blas import factorising

if TYPE_CHECKING:
    from jaxreg.core.arrays import Matrix, PyTree
    from jaxreg.results.fit import Fit
    from jaxreg.run.arguments import Model

MODEL = Format("jaxreg-model", 3)
# JSON has no NaN or infinity, so any of these may have been written as text.
_NUMBERS = ["l2", "cost", "gap", "r2", "condition_number", "residual_sd", "degrees_of_freedom"]
_NUMBERS += ["learning_rate", "max_learning_rate", "stable_rate"]
_VECTORS = ("weights", "theta", "history", "stderr")

JsonObject = dict[str, Any]


def content_of(fit: Fit, covariance: bool = True) -> JsonObject:
    """For `document.write`. It names its own version, so that it may be part of any document."""
    content = {"version": MODEL.version, "model": _model(fit.predictor), "result": fit.to_dict()}
    return content | ({"covariance": _covariance(fit.sandwich)} if covariance and fit.sandwich else {})


def fields_of(content: JsonObject, function: Model | None, init: PyTree) -> dict[str, Any]:
    """Those of the Fit, from its content as it was read."""
    result = dict(content["result"])
    result |= {name: float(result[name]) for name in _NUMBERS}
    result |= {name: _array(result[name]) for name in _VECTORS}
    if content["version"] == 1:
        result["loss"] = _loss_of_version_1(result)
    if content["version"] <= 2:
        result |= _inference_of_old(result)
    if "covariance" in content:
        result["sandwich"] = _sandwich(content["covariance"])
    return result | {"predictor": _predictor(content["model"], function, init)}


def _model(predictor: Predictor) -> JsonObject:
    features = predictor.design.features
    schema = vars(features.schema) | {"columns": list(map(vars, features.schema.columns))}
    model = {"schema": schema, "terms": features.terms, "origin": predictor.design.origin}
    if isinstance(predictor, LinearPredictor):
        return model | {"coefficients": predictor.coefficients}
    leaves = jax.tree.leaves(predictor.params)
    return model | {
        "scaling": predictor.scaling._asdict(),
        "target": predictor.target._asdict(),
        "params": [{"shape": np.shape(leaf), "values": np.ravel(leaf)} for leaf in leaves],
        "structure": _structure(predictor.params),
    }


def _covariance(sandwich: Sandwich) -> JsonObject:
    """A root may be rotated, so each is turned into a triangle, of half the size."""
    bread, meat = sandwich.bread, sandwich.meat
    with factorising(len(bread)):
        if meat is None:
            bread = _triangle(bread)
        else:
            rotation, triangle = np.linalg.qr(bread.T)
            bread, meat = triangle.T, _triangle(rotation.T @ meat)
    return {
        "bread": _packed(bread),
        "meat": None if meat is None else _packed(meat),
        "deviation": sandwich.deviation,
        "unseen": sandwich.unseen,
        "has_precisions": sandwich.has_precisions,
    }


def _triangle(root: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(root.T, mode="r")).T


def _sandwich(saved: JsonObject) -> Sandwich:
    bread, meat = _unpacked(saved["bread"]), saved["meat"] and _unpacked(saved["meat"])
    return Sandwich(bread, meat, float(saved["deviation"]), _array(saved["unseen"]), saved["has_precisions"])


def _packed(lower: Matrix) -> JsonObject:
    values = lower[np.tri(*lower.shape, dtype=np.bool)].astype("<f8", copy=False)
    return {"shape": lower.shape, "lower": b64encode(values.tobytes()).decode()}


def _unpacked(saved: JsonObject) -> Matrix:
    (rows, columns), values = saved["shape"], np.frombuffer(b64decode(saved["lower"]), "<f8")
    if not 0 < columns <= rows or len(values) != rows * columns - columns * (columns - 1) // 2:
        raise ValueError(f"{len(values)} numbers do not fill a triangle of shape {saved['shape']}")
    lower = np.zeros((rows, columns))
    lower[np.tri(rows, columns, dtype=np.bool)] = values
    return lower


def _inference_of_old(result: JsonObject) -> dict[str, str]:
    """Versions 1 and 2 had classical standard errors, for the squared loss only."""
    if result["stderr"] is not None:
        return {"cov_type": "nonrobust"}
    if result["loss"] in ("logistic", "poisson") and not result["l2"]:
        return {
            "inference_note": "Format versions 1 and 2 hold no standard errors for this loss. Solve again."
        }
    return {}


def _loss_of_version_1(result: JsonObject) -> str:
    """It was not saved. But only the logistic loss had no R², and only least squares had a gap."""
    return "logistic" if math.isnan(result["r2"]) else "function" if math.isnan(result["gap"]) else "squared"


def _array(values: object) -> np.ndarray | None:
    return None if values is None else np.array(values, float)


def _predictor(model: JsonObject, function: Model | None, init: PyTree) -> Predictor:
    schema = dict(model["schema"])
    schema["columns"] = [Column(**each | {"levels": tuple(each["levels"])}) for each in schema["columns"]]
    schema |= {name: tuple(schema.get(name, ())) for name in ("columns", "layout", "na_values", "set_aside")}
    terms = tuple(tuple(Factor(*factor) for factor in term) for term in model["terms"])
    design = Design(Features(Schema(**schema), terms), np.array(model["origin"], float))
    if "coefficients" in model:
        return LinearPredictor(design, np.array(model["coefficients"], float))
    function, init = model_of(function, init), None if init is None else start_of(init)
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
        return ModelPredictor(
            design,
            trace_model(function, params, len(terms)),
            params,
            scaling,
            TargetScale(**model.get("target", {})),
        )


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
