"""Ops that turn values into serialized `Summary` messages, for TensorBoard."""

import numpy as np

from tfmini_core import dtypes
from tfmini_core.attrs import Attr
from tfmini_core.dtypes import DType
from tfmini_core.schema import define, scalar_shape

_RED = np.array([255, 0, 0, 255], np.uint8)

define(
    "ScalarSummary", "tags: string, values: T -> summary: string", scalar_shape, {"T": dtypes.REALS}
)
define(
    "HistogramSummary",
    "tag: string, values: T -> summary: string",
    scalar_shape,
    {"T": Attr(DType, dtypes.float32, dtypes.REALS)},
)
define(
    "ImageSummary",
    "tag: string, tensor: T -> summary: string",
    scalar_shape,
    {
        "T": Attr(DType, dtypes.float32, dtypes.FLOATS | {dtypes.uint8}),
        "max_images": 3,
        "bad_color": Attr(np.ndarray, _RED),
    },
)
define(
    "AudioSummaryV2",
    "tag: string, tensor: float32, sample_rate: float32 -> summary: string",
    scalar_shape,
    {"max_outputs": 3},
)
define(
    "TensorSummaryV2",
    "tag: string, tensor: T, serialized_summary_metadata: string -> summary: string",
    scalar_shape,
)
define("MergeSummary", "inputs: N*string -> summary: string", scalar_shape)
