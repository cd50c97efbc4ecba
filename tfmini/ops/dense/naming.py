"""The name of a constructor that a factory makes."""

import re


def name_for(op_type: str) -> str:
    """`segment_sum` for SegmentSum."""
    return re.sub("(?<=.)(?=[A-Z])", "_", op_type).lower()
