"""Command-line options that any module may define, and read from `FLAGS`.

The command line is parsed when a flag is first read. Arguments that name no flag are left alone.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

__all__ = [
    "FLAGS",
    "DEFINE_bool",
    "DEFINE_boolean",
    "DEFINE_enum",
    "DEFINE_float",
    "DEFINE_integer",
    "DEFINE_list",
    "DEFINE_multi_float",
    "DEFINE_multi_integer",
    "DEFINE_multi_string",
    "DEFINE_string",
    "DuplicateFlagError",
    "Error",
    "FlagValues",
    "IllegalFlagValueError",
    "mark_flag_as_required",
    "mark_flags_as_required",
]


class Error(Exception):
    """A flag was defined or given wrongly."""


class DuplicateFlagError(Error):
    pass


class IllegalFlagValueError(Error):
    pass


_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def _boolean(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise ValueError("it must be true or false")
    return _TRUTHS[text.lower()]


@dataclass(repr=False)
class Flag:
    name: str
    default: Any
    help: str
    convert: Callable[[str], Any]
    is_repeated: bool = False
    is_required: bool = False
    present: int = 0
    value: Any = field(init=False)

    def __post_init__(self) -> None:
        if isinstance(self.default, str):
            self.parse(self.default)
            self.default, self.present = self.value, 0
        self.value = self.default

    def parse(self, text: str) -> None:
        try:
            value = self.convert(text)
        except ValueError as error:
            raise IllegalFlagValueError(f"--{self.name}={text} is not allowed: {error}") from None
        self.value = [*(self.value if self.present else ()), value] if self.is_repeated else value
        self.present += 1

    def __repr__(self) -> str:
        return str(self.value)  # scripts from before 1.5 print `FLAGS.__flags`, which held values


class FlagValues:
    """The flags, whose values are its attributes."""

    _flags: dict[str, Flag]
    _parsed: bool

    def __init__(self) -> None:
        flags: dict[str, Flag] = {}
        vars(self).update({"_flags": flags, "__flags": flags, "_parsed": False})

    def __call__(self, argv: Sequence[str], known_only: bool = False) -> list[str]:
        """Sets the flags from `argv`. Returns the program's name and what was not a flag."""
        for flag in self._flags.values():
            flag.present = 0
        left, waiting = list(argv[:1]), deque(argv[1:])
        while waiting and (argument := waiting.popleft()) != "--":
            if argument.startswith("-") and self._take(argument, waiting):
                continue
            if argument.startswith("--") and not known_only:
                raise Error(f"there is no flag {argument.partition('=')[0]}; see --help")
            left.append(argument)
        for flag in self._flags.values():
            if flag.is_required and flag.value is None:
                raise IllegalFlagValueError(f"--{flag.name} must be given")
        self.mark_as_parsed()
        return [*left, *waiting]

    def _take(self, argument: str, waiting: deque[str]) -> bool:
        name, has_value, text = argument.lstrip("-").partition("=")
        flag = self._flags.get(name)
        if flag is None:
            flag = self._flags.get(name.removeprefix("no"))
            if flag is None or flag.convert is not _boolean or has_value:
                return False
            text = "false"
        elif not has_value and flag.convert is _boolean:
            is_spelled = waiting and waiting[0].lower() in ("true", "false")
            text = waiting.popleft() if is_spelled else "true"
        elif not has_value:
            if not waiting:
                raise IllegalFlagValueError(f"--{name} needs a value")
            text = waiting.popleft()
        flag.parse(text)
        return True

    def _parse_flags(self, args: Sequence[str] | None = None) -> list[str]:
        return self(sys.argv if args is None else ["", *args], known_only=True)[1:]

    def _read(self) -> dict[str, Flag]:
        if not self._parsed:
            self._parse_flags()
        return self._flags

    def __getattr__(self, name: str) -> Any:
        # Inside a class, Python mangles `FLAGS.__flags` to `FLAGS._Class__flags`.
        if name.endswith("__flags") and "_flags" in vars(self):
            return self._flags
        if name not in vars(self).get("_flags", ()):
            raise AttributeError(f"no flag named '{name}' has been defined")
        return self._read()[name].value

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._flags:  # scripts keep derived settings here too
            self._flags[name] = Flag(name, None, "", str)
        self._read()[name].value = value

    def __delattr__(self, name: str) -> None:
        if self._flags.pop(name, None) is None:
            raise AttributeError(f"no flag named '{name}' has been defined")

    def __getitem__(self, name: str) -> Flag:
        return self._read()[name]

    def __contains__(self, name: str) -> bool:
        return name in self._flags

    def __iter__(self) -> Iterator[str]:
        return iter(self._flags)

    def __dir__(self) -> list[str]:
        return sorted(self._flags)

    def __str__(self) -> str:
        return "\n".join(
            f"  --{flag.name}: {flag.help} (default: {flag.default!r})"
            for flag in self._flags.values()
        )

    def is_parsed(self) -> bool:
        return self._parsed

    def mark_as_parsed(self) -> None:
        vars(self)["_parsed"] = True

    def flag_values_dict(self) -> dict[str, Any]:
        return {name: flag.value for name, flag in self._read().items()}

    def get_flag_value(self, name: str, default: Any) -> Any:
        value = getattr(self, name)
        return default if value is None else value


FLAGS = FlagValues()


def _definer(convert: Callable[[str], Any], is_repeated: bool = False) -> Callable[..., Flag]:
    def define(
        name: str | None = None,
        default: Any = None,
        help: str = "",
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        *,
        flag_values: FlagValues = FLAGS,
        required: bool = False,
        # What the first three were called before 1.5.
        flag_name: str = "",
        default_value: Any = None,
        docstring: str = "",
    ) -> Flag:
        """Defines the option `--name`."""
        name, default = name or flag_name, default_value if default is None else default
        if name in flag_values:
            raise DuplicateFlagError(f"the flag '{name}' is defined twice; rename one")
        if convert is float and isinstance(default, int):
            default = float(default)
        elif is_repeated and isinstance(default, int | float):
            default = [default]
        parse = _bounded(convert, lower_bound, upper_bound)
        flag = Flag(name, default, help or docstring, parse, is_repeated, required)
        flag_values._flags[name] = flag
        return flag

    return define


def _bounded(
    convert: Callable[[str], Any], low: float | None, high: float | None
) -> Callable[[str], Any]:
    def within(text: str) -> Any:
        value = convert(text)
        if low is not None and value < low:
            raise ValueError(f"it must be at least {low}")
        if high is not None and value > high:
            raise ValueError(f"it must be at most {high}")
        return value

    return convert if low is None and high is None else within


DEFINE_string = _definer(str)
DEFINE_integer = _definer(int)
DEFINE_float = _definer(float)
DEFINE_boolean = DEFINE_bool = _definer(_boolean)
DEFINE_list = _definer(lambda text: [item.strip() for item in text.split(",")] if text else [])
DEFINE_multi_string = _definer(str, is_repeated=True)
DEFINE_multi_integer = _definer(int, is_repeated=True)
DEFINE_multi_float = _definer(float, is_repeated=True)


def DEFINE_enum(
    name: str, default: str | None, enum_values: Sequence[str], help: str, **options: Any
) -> Flag:
    """Defines an option that takes one of `enum_values`."""

    def choose(text: str) -> str:
        if text not in enum_values:
            raise ValueError(f"it must be one of {', '.join(enum_values)}")
        return text

    return _definer(choose)(name, default, help, **options)


def mark_flag_as_required(flag_name: str, flag_values: FlagValues = FLAGS) -> None:
    """Makes parsing fail while the flag is None."""
    flag_values._flags[flag_name].is_required = True


def mark_flags_as_required(flag_names: Iterable[str], flag_values: FlagValues = FLAGS) -> None:
    for name in flag_names:
        mark_flag_as_required(name, flag_values)
