"""`variable_scope` and `get_variable`: names and defaults for variables that code can share."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tfmini.framework.build import graph_of
from tfmini.framework.collections import GraphKeys, get_collection
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import DeviceChoice
from tfmini.framework.tensor import Tensor
from tfmini.variables.partitioned import Partitioner
from tfmini.variables.store import Regularizer, Reuse, ReuseMode, VariableStore
from tfmini.variables.variable import Variable, VariableAggregation, VariableSynchronization
from tfmini_core import dtypes

__all__ = [
    "AUTO_REUSE",
    "VariableScope",
    "create_partitioned_variables",
    "get_local_variable",
    "get_variable",
    "get_variable_scope",
    "no_regularizer",
    "variable_scope",
]

AUTO_REUSE = ReuseMode.AUTO_REUSE

Getter: TypeAlias = Callable[..., Any]
Constraint: TypeAlias = Callable[[Tensor], Tensor]


def _setter(attribute: str) -> Callable[[VariableScope, Any], None]:
    return lambda scope, value: setattr(scope, attribute, value)


class VariableScope:
    """A prefix for the names of variables, and defaults for the arguments of `get_variable`."""

    def __init__(
        self,
        reuse: Reuse,
        name: str = "",
        initializer: Any = None,
        regularizer: Regularizer | None = None,
        caching_device: DeviceChoice = None,
        partitioner: Partitioner | None = None,
        custom_getter: Getter | None = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        self.reuse = reuse
        self.name = name
        self.initializer = initializer
        self.regularizer = regularizer
        self.caching_device = caching_device
        self.partitioner = partitioner
        self.custom_getter = custom_getter
        self.original_name_scope = name_scope
        self.dtype = dtype
        self.use_resource = use_resource
        self.constraint = constraint

    set_caching_device = _setter("caching_device")
    set_custom_getter = _setter("custom_getter")
    set_dtype = _setter("dtype")
    set_initializer = _setter("initializer")
    set_partitioner = _setter("partitioner")
    set_regularizer = _setter("regularizer")
    set_use_resource = _setter("use_resource")

    def reuse_variables(self) -> None:
        """From here to the end of the scope, `get_variable` shares and never makes."""
        self.reuse = True

    def get_collection(self, name: str) -> list[Any]:
        """The items of a collection that lie in this scope."""
        return get_collection(name, self.full_name(""))

    def trainable_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def full_name(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


@dataclass
class _NameNode:
    """A node in the tree of the names that a `default_name` must avoid."""

    is_taken: bool = False
    number: int = 0  # the first suffix that may still be free
    inner: dict[str, _NameNode] = field(default_factory=dict)


class _OpenScopes(threading.local):
    """One thread's place among one graph's variable scopes."""

    def __init__(self) -> None:
        self.current = VariableScope(False)
        self._names = _NameNode()
        # Re-entering a VariableScope must leave no trace in the tree, so its exit undoes changes.
        self._undo: ExitStack | None = None

    def unused(self, name: str) -> str:
        plain = self._find(self.current.full_name(name))
        for number in itertools.count(plain.number):
            candidate = f"{name}_{number}" if number else name
            if not self._find(self.current.full_name(candidate)).is_taken:
                break
        self._change(plain, "number", number)
        return candidate

    @contextmanager
    def entered(self, scope: VariableScope, is_reentry: bool) -> Iterator[VariableScope]:
        name, outer = self._find(scope.name), (self.current, self._undo)
        self._change(name, "is_taken", True)
        with ExitStack() as undo:
            self.current, self._undo = scope, undo if is_reentry else self._undo
            try:
                yield scope
            finally:
                # Inner default names start afresh, so that code run again finds its variables.
                self._change(name, "inner", {})
                self.current, self._undo = outer

    def _find(self, path: str) -> _NameNode:
        name = self._names
        for part in path.split("/"):
            name = name.inner.setdefault(part, _NameNode())
        return name

    def _change(self, name: _NameNode, attribute: str, value: object) -> None:
        if self._undo is not None:
            self._undo.callback(setattr, name, attribute, getattr(name, attribute))
        setattr(name, attribute, value)


def _open_scopes() -> _OpenScopes:
    scopes: _OpenScopes = get_default_graph().extensions.setdefault(_OpenScopes, _OpenScopes())
    return scopes


def get_variable_scope() -> VariableScope:
    """The innermost open variable scope."""
    return _open_scopes().current


@contextmanager
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Iterable[Any] | None = None,
    initializer: Any = None,
    regularizer: Regularizer | None = None,
    caching_device: DeviceChoice = None,
    partitioner: Partitioner | None = None,
    custom_getter: Getter | None = None,
    reuse: Reuse = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Constraint | None = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Opens a scope inside the current one or, given a VariableScope, goes back into that.

    With None, the name is `default_name` made unique. Settings, `reuse` too, pass to inner scopes.
    """
    if not isinstance(name_or_scope or default_name or name_or_scope, str | VariableScope):
        raise TypeError(
            "variable_scope needs a name, a VariableScope or a default_name, "
            f"but was given {name_or_scope!r}"
        )
    if reuse not in (None, False, True, AUTO_REUSE):
        raise ValueError(f"reuse must be True, False, None or tf.AUTO_REUSE, but is {reuse!r}")
    if name_or_scope is None and reuse:
        raise ValueError("a scope with only a default_name is always new; name it to use reuse")
    graph = graph_of(values or ())
    with graph.as_default():
        scopes = _open_scopes()
        if isinstance(name_or_scope, VariableScope):
            scope = copy.copy(name_or_scope)
            label = scope.name.rpartition("/")[2]
        else:
            scope = copy.copy(scopes.current)
            label = (default_name or "") if name_or_scope is None else name_or_scope
            scope.name = scope.full_name(scopes.unused(label) if name_or_scope is None else label)
        settings = {
            "reuse": True if reuse == 1 else reuse or None,
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "custom_getter": _stacked(custom_getter, scope.custom_getter),
            "dtype": dtype,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        vars(scope).update({key: value for key, value in settings.items() if value is not None})
        is_reentry = isinstance(name_or_scope, VariableScope)
        with graph.name_scope(label) if label and auxiliary_name_scope else nullcontext():
            if not is_reentry:
                scope.original_name_scope = graph.get_name_scope() and f"{graph.get_name_scope()}/"
            with scopes.entered(scope, is_reentry):
                yield scope


def _stacked(inner: Getter | None, outer: Getter | None) -> Getter | None:
    """A custom getter that calls `inner`, whose own getter is `outer`."""
    if inner is None or outer is None:
        return inner or outer

    def both(getter: Getter, *arguments: Any, **keywords: Any) -> Any:
        return _call_getter(inner, functools.partial(outer, getter), *arguments, **keywords)

    return both


def _call_getter(custom: Getter, getter: Getter, *arguments: Any, **keywords: Any) -> Any:
    parameters = inspect.signature(custom).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if not (takes_any or "constraint" in parameters or keywords.get("constraint")):
        keywords.pop("constraint", None)  # a getter from before constraints existed
    return custom(getter, *arguments, **keywords)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Regularizer | None = None,
    trainable: bool | None = None,
    collections: Collection[str] | None = None,
    caching_device: DeviceChoice = None,
    partitioner: Partitioner | None = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Getter | None = None,
    constraint: Constraint | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """Makes the variable `name` in the current variable scope, or under `reuse` finds it.

    Gives a Variable, or with a partitioner a PartitionedVariable. The default initializer is
    Glorot's uniform one for floats, and zeros for anything else.
    """
    scope = get_variable_scope()
    if dtype is not None and hasattr(initializer, "dtype") and not callable(initializer):
        found, wanted = (dtypes.as_dtype(each).base_dtype for each in (initializer.dtype, dtype))
        if found is not wanted:
            raise ValueError(
                f"'{name}' is to be {wanted.name}, but its initializer is {found.name}"
            )
    given = {
        "dtype": dtype,
        "initializer": initializer,
        "regularizer": regularizer,
        "caching_device": caching_device,
        "partitioner": partitioner,
        "use_resource": use_resource,
        "constraint": constraint,
    }
    keywords = {key: getattr(scope, key) if each is None else each for key, each in given.items()}
    keywords.update(
        name=scope.full_name(name),
        shape=shape,
        dtype=dtypes.as_dtype(keywords["dtype"]).base_dtype,
        reuse=scope.reuse,
        trainable=(
            synchronization is not VariableSynchronization.ON_READ
            if trainable is None
            else trainable
        ),
        collections=collections,
        validate_shape=validate_shape,
        synchronization=synchronization,
        aggregation=aggregation,
    )
    getter = VariableStore.of_default_graph().get
    custom_getter = custom_getter or scope.custom_getter
    if custom_getter is None:
        return getter(**keywords)
    with get_default_graph().name_scope(None):
        return _call_getter(custom_getter, getter, **keywords)


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Regularizer | None = None,
    trainable: bool = False,
    collections: Collection[str] | None = None,
    **options: Any,
) -> Any:
    """`get_variable` for a variable that is neither trained nor saved, whatever `trainable` is."""
    keys = [*(collections or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(name, shape, dtype, initializer, regularizer, False, keys, **options)


def create_partitioned_variables(
    shape: Sequence[int],
    slicing: Sequence[int],
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Collection[str] | None = None,
    name: str | None = None,
    reuse: Reuse = None,
) -> list[Variable]:
    """The parts of a variable that is cut into `slicing[axis]` pieces along one axis."""
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope:
        whole: Any = VariableStore.of_default_graph().get(
            name=scope.name,
            shape=shape,
            dtype=dtypes.as_dtype(dtype),
            initializer=initializer,
            reuse=scope.reuse,
            trainable=trainable,
            collections=collections,
            partitioner=lambda shape, dtype: slicing,
        )
    return list(whole)


def no_regularizer(_: Any) -> None:
    """A regularizer that adds no loss, to override the variable scope's regularizer."""
