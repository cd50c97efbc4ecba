"""A model's variables: making them, picking them by name, and loading them from a checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from tfmini import api as tf
from tfmini.api import logging
from tfmini.legacy.contrib.framework.arguments import add_arg_scope

__all__ = [
    "add_model_variable",
    "assign_from_checkpoint_fn",
    "get_local_variables",
    "get_model_variables",
    "get_trainable_variables",
    "get_variables",
    "get_variables_by_name",
    "get_variables_by_suffix",
    "get_variables_to_restore",
    "model_variable",
    "variable",
]


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Sequence[str] | None = None,
    caching_device: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """`tf.get_variable`, on a device."""
    with tf.device(device) if device else nullcontext():
        settings = shape, dtype, initializer, regularizer, trainable, collections, caching_device
        return tf.get_variable(name, *settings, **options)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = tf.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Sequence[str] | None = None,
    **options: Any,
) -> Any:
    """A variable that is also in the MODEL_VARIABLES collection."""
    keys = {*(collections or ()), tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES}
    return variable(
        name, shape, dtype, initializer, regularizer, trainable, sorted(keys), **options
    )


def add_model_variable(var: tf.Variable) -> None:
    if not any(var is each for each in tf.model_variables()):
        tf.add_to_collection(tf.GraphKeys.MODEL_VARIABLES, var)


def get_variables(
    scope: str | tf.VariableScope | None = None,
    suffix: str | None = None,
    collection: str = tf.GraphKeys.GLOBAL_VARIABLES,
) -> list[tf.Variable]:
    """The variables whose names begin with the pattern `scope` and end with `suffix`."""
    pattern = scope.name if isinstance(scope, tf.VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return tf.get_collection(collection, pattern)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[tf.Variable]:
    return get_variables(scope, suffix, tf.GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> list[tf.Variable]:
    return get_variables(scope, suffix, tf.GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[tf.Variable]:
    return get_variables(scope, suffix, tf.GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[tf.Variable]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[tf.Variable]:
    """The variables for which `given_name` is what follows the last slash."""
    return [each for each in get_variables(scope) if f"/{each.op.name}".endswith(f"/{given_name}")]


def get_variables_to_restore(
    include: Iterable[str] | None = None, exclude: Iterable[str] | None = None
) -> list[tf.Variable]:
    """The variables in any scope of `include`, or else all, but for those in one of `exclude`."""
    if isinstance(include, str) or isinstance(exclude, str):
        raise TypeError("include and exclude must be lists of scopes, not one string")
    scopes: Iterable[str | None] = [None] if include is None else include
    unwanted = {each.name for scope in exclude or () for each in get_variables(scope)}
    return [each for scope in scopes for each in get_variables(scope) if each.name not in unwanted]


def assign_from_checkpoint_fn(
    model_path: str,
    var_list: Sequence[tf.Variable] | Mapping[str, tf.Variable],
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[tf.Session], None] | None:
    """A function of a session that restores the variables, or None if none is left to restore."""
    if not var_list:
        raise ValueError("var_list is empty, so there is nothing to restore")
    named = var_list if isinstance(var_list, Mapping) else {v.op.name: v for v in var_list}
    if ignore_missing_vars:
        saved = {name for name, _ in tf.train.list_variables(model_path)}
        for name in sorted(named.keys() - saved):
            logging.warning("%s is not in the checkpoint %s", name, model_path)
        named = {name: each for name, each in named.items() if name in saved}
    if not named:
        return None
    saver = tf.train.Saver(dict(named), reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
