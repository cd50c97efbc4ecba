"""The ops that compute, gathered under one name as in TensorFlow's `math_ops`."""

from tfmini.ops.dense.arithmetic import *
from tfmini.ops.dense.arithmetic import multiply_no_nan as multiply_no_nan
from tfmini.ops.dense.arithmetic import xdivy as xdivy
from tfmini.ops.dense.arithmetic import xlog1py as xlog1py
from tfmini.ops.dense.arithmetic import xlogy as xlogy
from tfmini.ops.dense.casts import *
from tfmini.ops.dense.complex_numbers import *
from tfmini.ops.dense.contractions import *
from tfmini.ops.dense.derived import *
from tfmini.ops.dense.derived import l2_normalize as l2_normalize
from tfmini.ops.dense.derived import polyval as polyval
from tfmini.ops.dense.derived import reciprocal_no_nan as reciprocal_no_nan
from tfmini.ops.dense.logic import *
from tfmini.ops.dense.products import *
from tfmini.ops.dense.reductions import *
from tfmini.ops.dense.reductions import reduce_euclidean_norm as reduce_euclidean_norm
from tfmini.ops.dense.reductions import reduce_std as reduce_std
from tfmini.ops.dense.reductions import reduce_variance as reduce_variance
from tfmini.ops.dense.scans import *
from tfmini.ops.dense.scans import cumulative_logsumexp as cumulative_logsumexp
from tfmini.ops.dense.special import *
from tfmini.ops.dense.special import erfinv as erfinv
from tfmini.ops.dense.special import ndtri as ndtri
from tfmini.ops.dense.unary import *
