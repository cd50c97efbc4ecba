"""`tf.contrib.rnn`: the core cells and loops, and the few extra ones that scripts use most."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfmini import api as tf
from tfmini.api.nn import static_bidirectional_rnn, static_rnn
from tfmini.api.nn.rnn_cell import (
    BasicLSTMCell,
    BasicRNNCell,
    DeviceWrapper,
    DropoutWrapper,
    GRUCell,
    LSTMCell,
    LSTMStateTuple,
    MultiRNNCell,
    ResidualWrapper,
    RNNCell,
)
from tfmini.framework.build import TensorLike
from tfmini.legacy.contrib.layers import layer_norm

__all__ = [
    "BasicLSTMCell", "BasicRNNCell", "DeviceWrapper", "DropoutWrapper", "GRUCell", "LSTMBlockCell",
    "LSTMCell", "LSTMStateTuple", "LayerNormBasicLSTMCell", "LayerRNNCell", "MultiRNNCell",
    "OutputProjectionWrapper", "RNNCell", "ResidualWrapper", "stack_bidirectional_dynamic_rnn",
    "stack_bidirectional_rnn", "static_bidirectional_rnn", "static_rnn",
]  # fmt: skip

LayerRNNCell = RNNCell


class LSTMBlockCell(LSTMCell):
    """An LSTMCell with the same variables. TensorFlow's was one op; here the compiler fuses it."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        clip = cell_clip if cell_clip is not None and cell_clip > 0 else None
        super().__init__(
            num_units,
            use_peephole,
            clip,
            forget_bias=forget_bias,
            reuse=reuse,
            name=name,
            dtype=dtype,
        )


class LayerNormBasicLSTMCell(RNNCell):
    """An LSTM that normalizes its gates and memory, and can drop parts of each new memory."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        *,
        activation: Callable[..., Any] = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: TensorLike = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._starts = {"gamma": norm_gain, "beta": norm_shift} if layer_norm else {}
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    @property
    def state_size(self) -> LSTMStateTuple:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> int:
        return self._num_units

    def build(self, input_shape: Any) -> None:
        width = 4 * self._num_units
        self._kernel = self.add_weight("kernel", [int(input_shape[1]) + self._num_units, width])
        self._bias = None if self._starts else self.add_weight("bias", [width])
        for part in ("input", "transform", "forget", "output", "state"):
            for name, value in self._starts.items():
                start = tf.constant_initializer(value)
                self.add_weight(f"{part}/{name}", [self._num_units], initializer=start)

    def _normalized(self, x: tf.Tensor, part: str) -> tf.Tensor:
        return layer_norm(x, reuse=True, scope=part) if self._starts else x

    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, LSTMStateTuple]:
        memory, last = state
        gates = tf.matmul(tf.concat([inputs, last], 1), self._kernel)
        parts = tf.split(gates if self._bias is None else gates + self._bias, 4, 1)
        write, new, keep, show = map(
            self._normalized, parts, ("input", "transform", "forget", "output")
        )
        new = self._activation(new)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            new = tf.nn.dropout(new, self._keep_prob, seed=self._seed)
        memory = memory * tf.sigmoid(keep + self._forget_bias) + tf.sigmoid(write) * new
        memory = self._normalized(memory, "state")
        output = self._activation(memory) * tf.sigmoid(show)
        return output, LSTMStateTuple(memory, output)


class OutputProjectionWrapper(RNNCell):
    """A cell whose outputs go through a dense layer."""

    def __init__(
        self,
        cell: RNNCell,
        output_size: int,
        activation: Callable[..., Any] | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._cell, self._output_size, self._activation = cell, output_size, activation

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> int:
        return self._output_size

    def zero_state(self, batch_size: TensorLike, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)

    def call(self, inputs: Any, state: Any) -> tuple[tf.Tensor, Any]:
        output, state = self._cell(inputs, state)
        if not self._trainable_weights:
            self.add_weight("kernel", [output.shape[1], self._output_size])
            self.add_weight("bias", [self._output_size], initializer="zeros")
        output = tf.nn.xw_plus_b(output, *self._trainable_weights)
        return output if self._activation is None else self._activation(output), state

    # The variables are made in `call`, after the inner cell's, so a first call must not reuse.
    @property
    def _reuse_now(self) -> Any:
        return bool(self._trainable_weights[1:]) or self._reuse


def _stacked(
    run: Callable[..., Sequence[Any]],
    cells: tuple[Sequence[RNNCell], Sequence[RNNCell]],
    inputs: Any,
    states: tuple[Sequence[Any] | None, Sequence[Any] | None],
    scope: Any,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    starts = (each or [None] * len(cells[0]) for each in states)
    ends = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for number, (forward, backward, *start) in enumerate(zip(*cells, *starts, strict=True)):
            with tf.variable_scope(f"cell_{number}") as opened:
                inputs, *end = run(forward, backward, inputs, *start, opened)
            ends.append(end)
    forward_ends, backward_ends = zip(*ends)
    return inputs, forward_ends, backward_ends


def stack_bidirectional_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: Sequence[TensorLike],
    initial_states_fw: Sequence[Any] | None = None,
    initial_states_bw: Sequence[Any] | None = None,
    dtype: Any = None,
    sequence_length: TensorLike = None,
    scope: Any = None,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """Bidirectional layers, each of which reads both directions of the one below."""

    def run(*args: Any) -> Sequence[Any]:
        forward, backward, x, start_fw, start_bw, opened = args
        return static_bidirectional_rnn(
            forward, backward, x, start_fw, start_bw, dtype, sequence_length, opened
        )

    return _stacked(
        run, (cells_fw, cells_bw), inputs, (initial_states_fw, initial_states_bw), scope
    )


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: TensorLike,
    initial_states_fw: Sequence[Any] | None = None,
    initial_states_bw: Sequence[Any] | None = None,
    dtype: Any = None,
    sequence_length: TensorLike = None,
    scope: Any = None,
    **options: Any,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    """`stack_bidirectional_rnn` as a loop. `options` go to `bidirectional_dynamic_rnn`."""

    def run(*args: Any) -> Sequence[Any]:
        forward, backward, x, start_fw, start_bw, _ = args
        outputs, ends = tf.nn.bidirectional_dynamic_rnn(
            forward, backward, x, sequence_length, start_fw, start_bw, dtype, **options
        )
        return tf.concat(outputs, 2), *ends

    return _stacked(
        run, (cells_fw, cells_bw), inputs, (initial_states_fw, initial_states_bw), scope
    )
