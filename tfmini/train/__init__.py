"""`tf.train`: optimizers, clusters, checkpoints and training loops."""

import typing as _typing

from tfmini import namespaces as _namespaces
from tfmini.models.exporting import *
from tfmini.models.meta_graphs import *
from tfmini.profiling.hook import *
from tfmini.summary.reading import *
from tfmini.train.checkpoints.reading import *
from tfmini.train.checkpoints.saver import *
from tfmini.train.checkpoints.state import *
from tfmini.train.device_setter import *
from tfmini.train.input import *
from tfmini.train.monitored.basic_hooks import *
from tfmini.train.monitored.creators import *
from tfmini.train.monitored.hook import *
from tfmini.train.monitored.manager import *
from tfmini.train.monitored.saving_hooks import *
from tfmini.train.monitored.scaffold import *
from tfmini.train.monitored.session import *
from tfmini.train.monitored.supervisor import *
from tfmini.train.monitored.timer import *
from tfmini.train.monitored.training import *
from tfmini.train.moving_averages import *
from tfmini.train.optimizers.base import *
from tfmini.train.optimizers.standard import *
from tfmini.train.schedules import *
from tfmini.train.server import *
from tfmini.train.step_counter import *
from tfmini.train.sync.optimizer import *

# Where these were in early versions.
if _typing.TYPE_CHECKING:
    from tfmini.summary import FileWriter as _FileWriter

    SummaryWriter = _FileWriter

_namespaces.complete(
    __name__,
    {"SummaryWriter": "tfmini.summary:FileWriter", "queue_runner": "tfmini.train.input.runners"},
)
