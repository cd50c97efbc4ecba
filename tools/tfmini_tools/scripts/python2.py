"""Tells a syntax error that comes from Python 2 code from any other."""

from __future__ import annotations

import re

_CONSTRUCTS = {
    r"(^|[:;])\s*print\s+[^\s(=]|(^|[:;])\s*print[\"']": "the print statement",
    r"(^|[:;])\s*print\s*\(.*\)\s*[\w\"']": "the print statement",
    r"^\s*exec\s+[^\s(=]": "the exec statement",
    r"^\s*except\b.*,\s*\w+\s*:": "`except Error, name:`",
    r"^\s*raise\s+[\w.]+\s*,": "`raise Error, message`",
    r"\blambda\s*\(|^\s*def\s+\w+\s*\(([^=]*,)?\s*\(": "a tuple as a parameter",
    r"\bur[\"']": "a ur'' string",
    r"<>": "the <> operator",
    r"`.+`": "backticks for repr",
    r"\b\d+L\b": "a long integer such as 10L",
    r"(?<![\w.])0\d+(?![\w.])": "an octal number such as 0755",
}


def explain(error: SyntaxError) -> str | None:
    """What to tell the user, if the line that Python refused is Python 2."""
    found = (name for pattern, name in _CONSTRUCTS.items() if re.search(pattern, error.text or ""))
    construct = "tabs mixed with spaces" if isinstance(error, TabError) else next(found, None)
    if construct is None:
        return None
    return (
        f"this is Python 2 syntax ({construct}), and tfmini runs on Python 3; "
        "convert the file first, for example with 2to3 or futurize"
    )
