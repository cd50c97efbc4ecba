"""`tf.nn`: the ops of neural networks."""

from tfmini import namespaces as _namespaces
from tfmini.nn import rnn_cell as rnn_cell
from tfmini.nn.activations import *
from tfmini.nn.candidates import *
from tfmini.nn.convolutions import *
from tfmini.nn.cross_entropy import *
from tfmini.nn.embedding import *
from tfmini.nn.noise import *
from tfmini.nn.normalization import *
from tfmini.nn.pooling import *
from tfmini.nn.rnn import *
from tfmini.nn.sampled_losses import *
from tfmini.ops.array import depth_to_space as depth_to_space
from tfmini.ops.array import in_top_k as in_top_k
from tfmini.ops.array import space_to_batch as space_to_batch
from tfmini.ops.array import space_to_depth as space_to_depth
from tfmini.ops.array import top_k as top_k

# Where these were before TensorFlow 1.0.
_namespaces.complete(
    __name__,
    {
        "seq2seq": "tfmini.contrib.legacy_seq2seq",
        "bidirectional_rnn": "tfmini.nn:static_bidirectional_rnn",
    },
)
