"""Hands a debugger what this task saw of a step."""

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.services import watching
from tfmini_worker.registry import kernel
from tfmini_worker.state.environment import Environment
from tfmini_worker.state.watchlog import Channels


@kernel("_Watched")
def take_observations(*, env: Environment, channel: int) -> Array:
    return np.array(watching.encode(Channels.of(env).take(channel)), object)
