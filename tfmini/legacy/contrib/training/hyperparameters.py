"""HParams: named settings, each of which keeps the type that it began with."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

__all__ = ["HParams"]

_ASSIGNMENT = re.compile(r"\s*([A-Za-z][\w.]*)\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))\s*(?:,|$)")
_TRUTHS = {"true": True, "True": True, "1": True, "false": False, "False": False, "0": False}


class HParams:
    """The settings are its attributes."""

    def __init__(self, **kwargs: Any) -> None:
        self._types: dict[str, tuple[type, bool]] = {}  # the type, and whether it is a list of it
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"the name '{name}' is taken; change its value with set_hparam")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"'{name}' is an empty list, so its type cannot be known")
        self._types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def del_hparam(self, name: str) -> None:
        if self._types.pop(name, None):
            delattr(self, name)

    def set_hparam(self, name: str, value: Any) -> None:
        self.override_from_dict({name: value})

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        """Sets them all, or none if one does not fit."""
        vars(self).update({name: self._fitted(name, each) for name, each in values_dict.items()})
        return self

    def parse(self, values: str) -> Self:
        """Overrides settings from text such as `rate=0.1,sizes=[64,32],cell=gru`."""
        found: dict[str, Any] = {}
        position = 0
        while position < len(values):
            match = _ASSIGNMENT.match(values, position)
            if match is None or match[1] in found:
                raise ValueError(f"expected a new name=value, but found {values[position:]!r}")
            name, many, one = match.groups()
            items = [self._read(name, each) for each in re.findall(r"[^,\s]+", many or "")]
            found[name] = items if one is None else self._read(name, one.strip())
            position = match.end()
        return self.override_from_dict(found)

    def parse_json(self, values_json: str) -> Self:
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: int | None = None, **options: Any) -> str:
        plain = {name: each for name, each in self.values().items() if not callable(each)}
        return json.dumps(plain, indent=indent, **options)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._types}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def __contains__(self, key: str) -> bool:
        return key in self._types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in sorted(self.values().items()))

    def __repr__(self) -> str:
        return f"HParams({sorted(self.values().items())})"

    def _type(self, name: str) -> tuple[type, bool]:
        if name not in self:
            raise ValueError(f"there is no hyperparameter '{name}', only {', '.join(self._types)}")
        return self._types[name]

    def _read(self, name: str, text: str) -> Any:
        kind, _ = self._type(name)
        try:
            return _TRUTHS[text] if kind is bool else kind(text) if kind in (int, float) else text
        except (KeyError, ValueError):
            raise ValueError(f"'{name}' takes a {kind.__name__}, not {text!r}") from None

    def _fitted(self, name: str, value: Any) -> Any:
        kind, is_list = self._type(name)
        if is_list != isinstance(value, list | tuple):
            raise ValueError(
                f"'{name}' takes {'a list' if is_list else 'one value'}, not {value!r}"
            )
        return [_cast(name, kind, each) for each in value] if is_list else _cast(name, kind, value)


def _cast(name: str, kind: type, value: Any) -> Any:
    wider: dict[type, type] = {int: numbers.Integral, float: numbers.Real}
    if kind is type(None):
        return value
    if not isinstance(value, wider.get(kind, kind)) or isinstance(value, bool) != (kind is bool):
        raise ValueError(f"'{name}' takes a {kind.__name__}, not {value!r}")
    return kind(value) if kind in wider else value
