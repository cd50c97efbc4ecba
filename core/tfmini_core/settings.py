"""The environment variables that tfmini reads, and how a bad value is refused."""

import os
import sys
from collections.abc import Mapping

DEBUG_TOPICS = ("passes", "ir", "llvm", "rpc")


def switch(name: str, env: Mapping[str, str] = os.environ) -> bool | None:
    """True or False where the variable is set, and otherwise None."""
    text = env.get(name, "").strip().lower()
    if not text:
        return None
    if text not in ("0", "false", "off", "no", "1", "true", "on", "yes"):
        raise ValueError(f"{name} is {text!r}; set it to 0 or 1, or unset it")
    return text in ("1", "true", "on", "yes")


def positive_integer(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    if not text.isdecimal() or int(text) == 0:
        raise ValueError(f"{name} is {text!r}; set it to a whole number above 0, or unset it")
    return int(text)


def debugging(topic: str) -> bool:
    """Whether `TFMINI_DEBUG` asks for dumps of this topic."""
    asked = os.environ.get("TFMINI_DEBUG", "").replace(",", " ").split()
    for word in asked:
        if word not in (*DEBUG_TOPICS, "verify"):
            raise ValueError(
                f"TFMINI_DEBUG has {word!r}; choose from {', '.join(DEBUG_TOPICS)} and verify"
            )
    return topic in asked


def dump(title: str, text: str) -> None:
    sys.stderr.write(f"== {title}\n{text}\n")
