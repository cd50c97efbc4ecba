"""What a namespace does with a name that it does not hold: load it late, or say what is near."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

# Where a name that was asked of the wrong namespace is most often found.
_NEIGHBOURS = ("", "nn", "train", "layers", "nn.rnn_cell", "math", "losses", "image", "io")

_BUILD_BY_HAND = "build the model with tf.layers and train it in a tf.Session"
_GRAPHS_ONLY = "tfmini builds graphs and runs them in a tf.Session"
_UNROLL_BY_HAND = "unroll the decoder with tf.nn.dynamic_rnn or tf.while_loop"
_DECODERS = (
    "BasicDecoder", "BeamSearchDecoder", "GreedyEmbeddingHelper", "TrainingHelper",
    "dynamic_decode", "embedding_attention_seq2seq", "embedding_rnn_seq2seq", "model_with_buckets",
)  # fmt: skip
_ADVICE = {
    "estimator": _BUILD_BY_HAND,
    "keras": _BUILD_BY_HAND,
    "learn": _BUILD_BY_HAND,
    "feature_column": "build the features with tf.one_hot and tf.nn.embedding_lookup",
    **dict.fromkeys(
        ("eager", "enable_eager_execution", "enable_v2_behavior", "function", "v2"), _GRAPHS_ONLY
    ),
    "GradientTape": "use tf.gradients",
    **dict.fromkeys(_DECODERS, _UNROLL_BY_HAND),
}


def public_names(namespace: object) -> list[str]:
    names = vars(namespace).get("__all__") or dir(namespace)
    return [name for name in names if not name.startswith("_")]


class _Explanation:
    """A message that is worked out when it is shown, since `hasattr` misses names all the time."""

    def __init__(self, path: str, name: str, namespace: object) -> None:
        self._path, self._name, self._namespace = path, name, namespace

    def __str__(self) -> str:
        parts = [self._name, *self._path.split(".")]
        advice = next((_ADVICE[part] for part in parts if part in _ADVICE), "") or self._nearest()
        return f"tfmini has no {self._path}.{self._name}" + (f"; {advice}" if advice else "")

    def __repr__(self) -> str:
        return repr(str(self))

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def _nearest(self) -> str:
        import difflib

        for neighbour in _NEIGHBOURS:
            module = sys.modules.get(f"tfmini.{neighbour}".rstrip("."))
            if module is not None and callable(vars(module).get(self._name)):
                return f"the nearest name is {f'tf.{neighbour}'.rstrip('.')}.{self._name}"
        names = public_names(self._namespace)
        nearest = difflib.get_close_matches(self._name, names, n=1, cutoff=0)
        return f"the nearest name is {self._path}.{nearest[0]}" if nearest else ""


def missing_name(module_name: str, name: str, namespace: object) -> AttributeError:
    """The error for a name that `namespace`, the module called `module_name`, lacks."""
    if name.startswith("__"):
        return AttributeError(f"module '{module_name}' has no attribute '{name}'")
    path = ".".join(["tf", *module_name.split(".")[1:]])
    # Given a name and no object, Python adds no suggestion of its own.
    return AttributeError(_Explanation(path, name, namespace), name=name)


def complete(module_name: str, late: Mapping[str, str] | None = None) -> None:
    """Gives a module helpful errors, and the names in `late`, each imported when first used.

    A value of `late` is `package.module` or `package.module:name`.
    """
    module, sources = sys.modules[module_name], late or {}

    def find(name: str) -> Any:
        if name not in sources:
            raise missing_name(module_name, name, module)
        value = load(sources[name])
        setattr(module, name, value)
        return value

    vars(module).update(__getattr__=find, __dir__=lambda: sorted({*vars(module), *sources}))


def complete_all(modules: Iterable[object]) -> None:
    """Completes each of tfmini's modules among these that has not done so itself."""
    for module in list(modules):
        is_ours = isinstance(module, ModuleType) and module.__name__.startswith("tfmini.")
        if is_ours and "__getattr__" not in vars(module):
            complete(vars(module)["__name__"])


def load(source: str) -> Any:
    """The module `package.module`, or the object `package.module:name.name`."""
    module_name, _, names = source.partition(":")
    value: Any = importlib.import_module(module_name)
    for name in filter(None, names.split(".")):
        value = getattr(value, name)
    complete_all([value])
    return value
