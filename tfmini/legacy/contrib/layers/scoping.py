"""What contrib's layers share: their variables' names, and the collections that things join."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tfmini import api as tf

_RENAMED = {
    "kernel": "weights",
    "bias": "biases",
    "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}


@contextmanager
def layer_scope(
    scope: Any, default_name: str, inputs: Any, reuse: Any, variables_collections: Any
) -> Iterator[tf.VariableScope]:
    """A variable scope in which a core layer makes model variables, under contrib's names.

    `variables_collections` lists the collections for all of them, or maps a name to its list.
    """
    is_open = True

    def get(getter: Callable[..., Any], name: str, **options: Any) -> Any:
        prefix, slash, short = name.rpartition("/")
        if not is_open or prefix != opened.name:  # an inner layer's, or a later one's
            return getter(name, **options)
        short = _RENAMED.get(short, short)
        wanted = variables_collections
        keys = (wanted.get(short) if isinstance(wanted, Mapping) else wanted) or ()
        own = [tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES]
        options["collections"] = list(dict.fromkeys([*own, *keys]))
        return getter(prefix + slash + short, **options)

    with tf.variable_scope(scope, default_name, [inputs], reuse=reuse, custom_getter=get) as opened:
        try:
            yield opened
        finally:
            is_open = False


def data_format_of(data_format: str | None) -> str:
    """The core layers' word for a format such as NHWC."""
    if data_format not in (None, "NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise ValueError(f"data_format must be NHWC, NCHW or the like, but is {data_format!r}")
    return "channels_first" if data_format and data_format.startswith("NC") else "channels_last"


def collect_named_outputs(collections: Any, alias: str, outputs: tf.Tensor) -> tf.Tensor:
    """Adds a layer's result to collections, for `convert_collection_to_dict` to find by alias."""
    if collections:
        vars(outputs).setdefault("aliases", []).append(alias.rstrip("/"))
        tf.add_to_collections(collections, outputs)
    return outputs


def convert_collection_to_dict(
    collection: str, clear_collection: bool = False
) -> dict[str, tf.Tensor]:
    """The tensors of an `outputs_collections`, by the names of the layers that gave them."""
    tensors = tf.get_collection(collection)
    if clear_collection:
        tf.get_default_graph().clear_collection(collection)
    return {alias: each for each in tensors for alias in getattr(each, "aliases", [each.op.name])}
