"""`tf.nn.rnn_cell`: one time step of a recurrent network."""

from tfmini.nn.rnn.base import LSTMStateTuple, RNNCell
from tfmini.nn.rnn.cells import BasicLSTMCell, BasicRNNCell, GRUCell, LSTMCell
from tfmini.nn.rnn.wrappers import DeviceWrapper, DropoutWrapper, MultiRNNCell, ResidualWrapper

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
