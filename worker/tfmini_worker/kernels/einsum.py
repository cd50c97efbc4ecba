"""Einstein summation."""

import string

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ops.einsum import ELLIPSIS, labels_of, parse_equation
from tfmini_worker.registry import kernel


@kernel("Einsum")
def einsum(inputs: list[Array], *, equation: str) -> Array:
    terms, output = parse_equation(equation, len(inputs))
    operands = list(inputs)
    # NumPy cannot repeat an output label, so each repeat gets a new one, tied by an identity.
    unused = (letter for letter in string.ascii_letters if letter not in equation)
    distinct = ""
    for label in output:
        if label != "." and label in distinct:
            size, repeated, label = _size_of(label, terms, inputs), label, next(unused)
            terms.append(repeated + label)
            operands.append(np.eye(size, dtype=inputs[0].dtype))
        distinct += label
    result = np.einsum(f"{','.join(terms)}->{distinct}", *operands, optimize=len(operands) > 1)
    return np.asarray(result, inputs[0].dtype)


def _size_of(label: str, terms: list[str], inputs: list[Array]) -> int:
    term, x = next(pair for pair in zip(terms, inputs) if label in pair[0])
    axes = term.replace(ELLIPSIS, "." * (x.ndim - len(labels_of(term))))
    return int(x.shape[axes.index(label)])
