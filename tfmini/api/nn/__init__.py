"""`tf.nn`: the ops of neural networks."""

from tfmini.api.nn import rnn_cell as rnn_cell
from tfmini.library.nn.activations import *
from tfmini.library.nn.candidates import *
from tfmini.library.nn.convolutions import *
from tfmini.library.nn.cross_entropy import *
from tfmini.library.nn.dropout import *
from tfmini.library.nn.embedding import *
from tfmini.library.nn.normalization import *
from tfmini.library.nn.pooling import *
from tfmini.library.nn.sampled_losses import *
from tfmini.library.rnn.raw import *
from tfmini.library.rnn.unrolling import *
from tfmini.ops.dense.array import depth_to_space as depth_to_space
from tfmini.ops.dense.array import in_top_k as in_top_k
from tfmini.ops.dense.array import space_to_batch as space_to_batch
from tfmini.ops.dense.array import space_to_depth as space_to_depth
from tfmini.ops.dense.array import top_k as top_k
