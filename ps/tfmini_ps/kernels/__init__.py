"""The kernels of synchronous training. Importing this package registers them."""

from tfmini_ps.kernels import accumulators as accumulators
from tfmini_ps.kernels import barrier as barrier
