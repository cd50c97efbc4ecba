"""Signatures: the named inputs and outputs by which a saved model is called."""

from collections.abc import Mapping
from typing import Any

from tfmini.framework.tensor import Tensor
from tfmini.saving.saved_model import signature_constants as names
from tfmini.saving.saved_model.utils import build_tensor_info
from tfmini_core import dtypes
from tfmini_core.dtypes import DType
from tfmini_core.proto.meta_graph_pb2 import SignatureDef, TensorInfo

__all__ = [
    "build_signature_def",
    "classification_signature_def",
    "is_valid_signature",
    "predict_signature_def",
    "regression_signature_def",
]

# The dtype of each output that a method may have. Both take serialized Examples.
_OUTPUTS = {
    names.CLASSIFY_METHOD_NAME: {
        names.CLASSIFY_OUTPUT_CLASSES: dtypes.string,
        names.CLASSIFY_OUTPUT_SCORES: dtypes.float32,
    },
    names.REGRESS_METHOD_NAME: {names.REGRESS_OUTPUTS: dtypes.float32},
}


def build_signature_def(
    inputs: Mapping[str, TensorInfo] | None = None,
    outputs: Mapping[str, TensorInfo] | None = None,
    method_name: str | None = None,
) -> SignatureDef:
    """A signature from dicts of what `build_tensor_info` gives."""
    for key, info in (*(inputs or {}).items(), *(outputs or {}).items()):
        if not isinstance(info, TensorInfo):
            raise TypeError(f"'{key}' is {info!r}; wrap it in tf.saved_model.build_tensor_info")
    return SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name or "")


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> SignatureDef:
    """A signature from dicts of tensors."""
    if not inputs or not outputs:
        raise ValueError("a prediction needs at least one input and one output")
    return _from_tensors(inputs, outputs, names.PREDICT_METHOD_NAME)


def classification_signature_def(
    examples: Tensor, classes: Tensor | None, scores: Tensor | None
) -> SignatureDef:
    """From serialized Examples to the names of classes, their scores, or both."""
    outputs = {names.CLASSIFY_OUTPUT_CLASSES: classes, names.CLASSIFY_OUTPUT_SCORES: scores}
    return _from_examples(examples, outputs, names.CLASSIFY_METHOD_NAME)


def regression_signature_def(examples: Tensor, predictions: Tensor) -> SignatureDef:
    """From serialized Examples to one number for each."""
    return _from_examples(examples, {names.REGRESS_OUTPUTS: predictions}, names.REGRESS_METHOD_NAME)


def is_valid_signature(signature_def: SignatureDef | None) -> bool:
    """Whether TensorFlow Serving would accept it."""
    if signature_def is None or not (signature_def.inputs and signature_def.outputs):
        return False
    allowed = _OUTPUTS.get(signature_def.method_name)
    if allowed is None:
        return signature_def.method_name == names.PREDICT_METHOD_NAME
    return _fits(signature_def.inputs, {names.CLASSIFY_INPUTS: dtypes.string}) and _fits(
        signature_def.outputs, allowed
    )


def _fits(infos: Mapping[str, TensorInfo], allowed: Mapping[str, DType]) -> bool:
    return all(
        key in allowed and info.dtype == allowed[key].as_datatype_enum
        for key, info in infos.items()
    )


def _from_examples(
    examples: Tensor, outputs: Mapping[str, Tensor | None], method: str
) -> SignatureDef:
    given = {key: tensor for key, tensor in outputs.items() if tensor is not None}
    inputs = {} if examples is None else {names.CLASSIFY_INPUTS: examples}
    signature = _from_tensors(inputs, given, method)
    if not is_valid_signature(signature):
        wanted = " or ".join(f"{dtype.name} {key}" for key, dtype in _OUTPUTS[method].items())
        raise ValueError(
            f"{method} takes string examples and gives {wanted}, but was given {examples!r} "
            f"and {given!r}; for other tensors use predict_signature_def"
        )
    return signature


def _from_tensors(
    inputs: Mapping[str, Any], outputs: Mapping[str, Any], method: str
) -> SignatureDef:
    infos = ({key: build_tensor_info(t) for key, t in side.items()} for side in (inputs, outputs))
    return build_signature_def(next(infos), next(infos), method)
