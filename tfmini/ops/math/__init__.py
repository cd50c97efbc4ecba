"""Arithmetic on tensors. Each module names its part of the public API in `__all__`."""

from tfmini.ops.math.arithmetic import *
from tfmini.ops.math.arithmetic import multiply_no_nan as multiply_no_nan
from tfmini.ops.math.arithmetic import xdivy as xdivy
from tfmini.ops.math.arithmetic import xlog1py as xlog1py
from tfmini.ops.math.arithmetic import xlogy as xlogy
from tfmini.ops.math.casts import *
from tfmini.ops.math.complex_numbers import *
from tfmini.ops.math.composites import *
from tfmini.ops.math.composites import l2_normalize as l2_normalize
from tfmini.ops.math.composites import polyval as polyval
from tfmini.ops.math.composites import reciprocal_no_nan as reciprocal_no_nan
from tfmini.ops.math.contractions import *
from tfmini.ops.math.logic import *
from tfmini.ops.math.products import *
from tfmini.ops.math.reductions import *
from tfmini.ops.math.reductions import reduce_euclidean_norm as reduce_euclidean_norm
from tfmini.ops.math.reductions import reduce_std as reduce_std
from tfmini.ops.math.reductions import reduce_variance as reduce_variance
from tfmini.ops.math.scans import *
from tfmini.ops.math.scans import cumulative_logsumexp as cumulative_logsumexp
from tfmini.ops.math.special import *
from tfmini.ops.math.special import erfinv as erfinv
from tfmini.ops.math.special import ndtri as ndtri
from tfmini.ops.math.unary import *
