"""The ops behind Python's operators on tensors."""

from typing import Any

from tfmini.framework.build import convert_together, op_scope
from tfmini.framework.operators import IMPLEMENTATIONS
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense import math
from tfmini.ops.dense.slicing import get_item


def _arithmetic(function: str, scope_name: str, *operands: Any) -> Tensor:
    with op_scope(None, scope_name, operands) as scope:
        if len(operands) == 2:
            operands = convert_together(x=operands[0], y=operands[1])
        result: Tensor = getattr(math, function)(*operands, name=scope)
    return result


IMPLEMENTATIONS.update(arithmetic=_arithmetic, get_item=get_item)
