"""TensorFlow 1.x programs, on a small distributed runtime: `import tfmini as tf`.

This module is the index of the public API. Each module below names its part in `__all__`.
"""

import typing as _typing

from tfmini import bitwise as bitwise
from tfmini import data as data
from tfmini import debugging as debugging
from tfmini import distributions as distributions
from tfmini import dtypes as dtypes
from tfmini import errors as errors
from tfmini import graph_util as graph_util
from tfmini import image as image
from tfmini import initializers as initializers
from tfmini import io as io
from tfmini import layers as layers
from tfmini import linalg as linalg
from tfmini import losses as losses
from tfmini import math as math
from tfmini import metrics as metrics
from tfmini import namespaces as _namespaces
from tfmini import nn as nn
from tfmini import random as random
from tfmini import saved_model as saved_model
from tfmini import sparse as sparse
from tfmini import strings as strings
from tfmini import summary as summary
from tfmini import train as train
from tfmini.autodiff import *
from tfmini.client.messages import *
from tfmini.client.session import *
from tfmini.dtypes import *
from tfmini.errors import OpError as OpError
from tfmini.framework import nest as nest
from tfmini.framework.build import *
from tfmini.framework.collections import *
from tfmini.framework.defaults import *
from tfmini.framework.device_spec import *
from tfmini.framework.gradient_rules import *
from tfmini.framework.graph import *
from tfmini.framework.indexed_slices import *
from tfmini.framework.scopes import *
from tfmini.framework.static_value import *
from tfmini.framework.tensor import *
from tfmini.framework.tensor_shape import *
from tfmini.image import extract_image_patches as extract_image_patches
from tfmini.image import random_crop as random_crop
from tfmini.io import records as _records
from tfmini.io.decoding import *
from tfmini.io.examples import *
from tfmini.io.queues import *
from tfmini.io.readers import *
from tfmini.legacy import *
from tfmini.models.importing import *
from tfmini.ops.array.creation import *
from tfmini.ops.array.gathering import *
from tfmini.ops.array.joining import *
from tfmini.ops.array.padding import *
from tfmini.ops.array.patterns import *
from tfmini.ops.array.reordering import *
from tfmini.ops.array.scattering import *
from tfmini.ops.array.searching import *
from tfmini.ops.array.segments import *
from tfmini.ops.array.shaping import *
from tfmini.ops.array.slicing import *
from tfmini.ops.basic import *
from tfmini.ops.callbacks import *
from tfmini.ops.control_flow import *
from tfmini.ops.debugging import *
from tfmini.ops.linalg.decompositions import *
from tfmini.ops.linalg.matrices import *
from tfmini.ops.linalg.norms import *
from tfmini.ops.linalg.solvers import *
from tfmini.ops.math.arithmetic import *
from tfmini.ops.math.casts import *
from tfmini.ops.math.complex_numbers import *
from tfmini.ops.math.composites import *
from tfmini.ops.math.contractions import *
from tfmini.ops.math.logic import *
from tfmini.ops.math.products import *
from tfmini.ops.math.reductions import *
from tfmini.ops.math.scans import *
from tfmini.ops.math.special import *
from tfmini.ops.math.unary import *
from tfmini.ops.ordering import *
from tfmini.ops.random import *
from tfmini.ops.sparse.arithmetic import *
from tfmini.ops.sparse.conversion import *
from tfmini.ops.sparse.structure import *
from tfmini.ops.sparse.tensor import *
from tfmini.ops.strings import *
from tfmini.plans import *
from tfmini.summary.messages import *
from tfmini.train.clipping import *
from tfmini.train.sync.accumulators import *
from tfmini.variables.groups import *
from tfmini.variables.initializers import *
from tfmini.variables.partitioned import *
from tfmini.variables.scopes import *
from tfmini.variables.template import *
from tfmini.variables.updates import *
from tfmini.variables.variable import *

__version__ = VERSION = "0.1.0"

python_io = _records

if _typing.TYPE_CHECKING:
    from tfmini import app as app
    from tfmini import compat as compat
    from tfmini import config as config
    from tfmini import contrib as contrib
    from tfmini import debug as debug
    from tfmini import examples as examples
    from tfmini import flags as flags
    from tfmini import gfile as gfile
    from tfmini import logging as logging
    from tfmini import lookup as lookup
    from tfmini import python as python
    from tfmini import test as test
    from tfmini.client import timeline as timeline
    from tfmini.logging import get_logger as get_logger
    from tfmini.ops import array as _array

    manip = _array

# These load at their first use.
_LATE = "app compat config contrib debug examples flags gfile logging lookup python test"
_namespaces.complete(
    __name__,
    {
        **{name: f"tfmini.{name}" for name in _LATE.split()},
        "timeline": "tfmini.client.timeline",
        "manip": "tfmini.ops.array",
        "get_logger": "tfmini.logging:get_logger",
    },
)
_namespaces.complete_all([*globals().values(), nn.rnn_cell, data.experimental])
