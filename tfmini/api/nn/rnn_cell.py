"""`tf.nn.rnn_cell`: one time step of a recurrent network."""

from tfmini.library.rnn.base import LSTMStateTuple, RNNCell
from tfmini.library.rnn.cells import BasicLSTMCell, BasicRNNCell, GRUCell, LSTMCell
from tfmini.library.rnn.wrappers import DeviceWrapper, DropoutWrapper, MultiRNNCell, ResidualWrapper

__all__ = [
    "BasicLSTMCell",
    "BasicRNNCell",
    "DeviceWrapper",
    "DropoutWrapper",
    "GRUCell",
    "LSTMCell",
    "LSTMStateTuple",
    "MultiRNNCell",
    "RNNCell",
    "ResidualWrapper",
]
