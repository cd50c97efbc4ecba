"""Nested lists, tuples, namedtuples and dicts, taken apart and put together again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tfmini.framework.composite import Composite

__all__ = [
    "assert_same_structure",
    "flatten",
    "is_nested",
    "is_sequence",
    "map_structure",
    "pack_sequence_as",
]


def is_nested(seq: Any) -> bool:
    return isinstance(seq, list | tuple | Mapping)


is_sequence = is_nested


def as_list(value: Any) -> list[Any]:
    """A lone value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def children(structure: Any, expand_composites: bool = False) -> Sequence[Any] | None:
    if isinstance(structure, Mapping):
        return [structure[key] for key in _keys(structure)]
    if expand_composites and isinstance(structure, Composite):
        return structure.components()
    return structure if isinstance(structure, list | tuple) else None


def _keys(mapping: Mapping[Any, Any]) -> list[Any]:
    """Sorted, so that equal dicts flatten alike; as they come where they cannot be sorted."""
    try:
        return sorted(mapping)
    except TypeError:
        return list(mapping)


def like(structure: Any, items: list[Any]) -> Any:
    """A container of the same type as `structure`, holding `items`."""
    if isinstance(structure, Mapping):
        by_key = dict(zip(_keys(structure), items))
        pairs = [(key, by_key[key]) for key in structure]
        if isinstance(structure, defaultdict):
            return defaultdict(structure.default_factory, pairs)
        return (type(structure) if isinstance(structure, dict) else dict)(pairs)
    if isinstance(structure, Composite):
        return structure.with_components(items)
    if hasattr(structure, "_fields"):
        return type(structure)(*items)
    return type(structure)(items)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves, in order."""
    inner = children(structure, expand_composites)
    if inner is None:
        return [structure]
    return [leaf for child in inner for leaf in flatten(child, expand_composites)]


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
) -> Any:
    """`structure`, with these leaves in place of its own."""
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but {len(flat_sequence)} were given")
    return _pack(structure, iter(flat_sequence), expand_composites)


def _pack(structure: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    inner = children(structure, expand_composites)
    if inner is None:
        return next(leaves)
    return like(structure, [_pack(child, leaves, expand_composites) for child in inner])


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    first, second = children(nest1, expand_composites), children(nest2, expand_composites)
    if first is None and second is None:
        return
    if first is None or second is None or len(first) != len(second):
        raise ValueError(f"the two structures differ: {nest1!r} and {nest2!r}")
    if isinstance(nest1, Mapping) and isinstance(nest2, Mapping):
        if set(nest1) != set(nest2):
            raise ValueError(f"the two dicts have different keys: {list(nest1)} and {list(nest2)}")
    elif check_types and type(nest1).__name__ != type(nest2).__name__:
        raise TypeError(f"one structure has a {type(nest1)} where the other has a {type(nest2)}")
    for pair in zip(first, second):
        assert_same_structure(*pair, check_types, expand_composites)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """The first structure, with `func` applied to the matching leaves of them all."""
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    leaves = zip(*(flatten(each, expand_composites) for each in structure))
    return pack_sequence_as(structure[0], [func(*row) for row in leaves], expand_composites)
