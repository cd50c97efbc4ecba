"""Regular expressions. Patterns are written for RE2, and translated for Python's `re`."""

import functools
import re
import string

from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_worker.kernels.strings import as_bytes, as_text, map_strings
from tfmini_worker.registry import kernel

_NAMED_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r" \t\n\r\f\v",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\$", re.DOTALL)
_MULTILINE = re.compile(r"\(\?[a-z]*m")


def _named_class(match: re.Match[str]) -> str:
    if match[1] not in _NAMED_CLASSES:
        raise re.error(f"the class {match[0]} is not supported")
    return _NAMED_CLASSES[match[1]]


@functools.lru_cache(maxsize=256)
def _compile(pattern: str) -> re.Pattern[str]:
    # Python's `$` also matches before a last newline, and RE2's does not.
    anchors = {r"\z": r"\Z", "$": "$" if _MULTILINE.search(pattern) else r"\Z"}

    def translate(token: re.Match[str]) -> str:
        return anchors.get(token[0]) or re.sub(r"(?<=.)\[:(\^?\w+):\]", _named_class, token[0])

    try:
        return re.compile(_TOKEN.sub(translate, pattern), re.ASCII)
    except re.error as error:
        raise InvalidArgumentError.of(
            f"cannot read the pattern {pattern!r}: {error}", "use the syntax of Python's re module"
        ) from None


@kernel("StaticRegexFullMatch")
def static_full_match(strings: Array, *, pattern: str) -> Array:
    regex = _compile(pattern)
    return map_strings(lambda s: regex.fullmatch(as_text(s)) is not None, strings).astype(bool)


@kernel("RegexFullMatch")
def full_match(strings: Array, pattern: Array) -> Array:
    return static_full_match(strings, pattern=as_text(pattern.item()))


@kernel("StaticRegexReplace")
def static_replace(strings: Array, *, pattern: str, rewrite: str, replace_global: bool) -> Array:
    regex = _compile(pattern)
    pieces = re.split(r"\\([0-9\\])", rewrite)  # literal text, then an escape, and so on
    if any(piece.isdigit() and int(piece) > regex.groups for piece in pieces[1::2]):
        raise ValueError(f"the rewrite {rewrite!r} uses a group that {pattern!r} does not have")

    def replace(text: bytes) -> bytes:
        last_end = -1

        def expand(match: re.Match[str]) -> str:
            nonlocal last_end
            if match.end() == last_end:  # RE2 skips an empty match that touches the one before
                return ""
            last_end = match.end()
            return "".join(
                match[int(piece)] or "" if index % 2 and piece.isdigit() else piece
                for index, piece in enumerate(pieces)
            )

        return as_bytes(regex.sub(expand, as_text(text), count=0 if replace_global else 1))

    return map_strings(replace, strings)


@kernel("RegexReplace")
def replace(strings: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    old, new = as_text(pattern.item()), as_text(rewrite.item())
    return static_replace(strings, pattern=old, rewrite=new, replace_global=replace_global)
