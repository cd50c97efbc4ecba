"""`tf.contrib`: the parts that TensorFlow 1.x scripts commonly use. Each loads at its first use."""

from typing import TYPE_CHECKING

from tfmini import namespaces as _namespaces

if TYPE_CHECKING:
    from tfmini.contrib import data as data
    from tfmini.contrib import distributions as distributions
    from tfmini.contrib import framework as framework
    from tfmini.contrib import layers as layers
    from tfmini.contrib import legacy_seq2seq as legacy_seq2seq
    from tfmini.contrib import lookup as lookup
    from tfmini.contrib import metrics as metrics
    from tfmini.contrib import rnn as rnn
    from tfmini.contrib import seq2seq as seq2seq
    from tfmini.contrib import slim as slim
    from tfmini.contrib import tensorboard as tensorboard
    from tfmini.contrib import training as training
    from tfmini.contrib import util as util

_PARTS = (
    "data", "distributions", "framework", "layers", "legacy_seq2seq", "lookup", "metrics", "rnn",
    "seq2seq", "slim", "tensorboard", "training", "util",
)  # fmt: skip
_namespaces.complete(__name__, {part: f"{__name__}.{part}" for part in _PARTS})
