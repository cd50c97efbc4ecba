"""Reading the arguments that the ops of `tf.nn` have in common."""

from typing import Any


def either(**spellings: Any) -> Any:
    """The one that was given of an argument's old and new spellings, or None."""
    given = {name: value for name, value in spellings.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} are the same argument; give only one of them")
    return next(iter(given.values()), None)
