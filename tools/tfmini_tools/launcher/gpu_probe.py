"""Prints, as JSON, how many GPUs this process has, why it has none, and the fix for that."""

import json

from tfmini.sessions import assembly
from tfmini_core.errors import OpError


def main() -> None:
    try:
        found = assembly.local_gpus()
        answer = len(found.cards), found.why_none, found.fix
    except OpError as error:
        cause, _, fix = error.message.rstrip(".").partition(". To fix this, ")
        answer = 0, cause, fix
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
