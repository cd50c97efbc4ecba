"""Dense, Dropout and Flatten."""

from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import TensorLike, convert_to_tensor
from tfmini.framework.tensor import Tensor
from tfmini.library.layers import options
from tfmini.library.layers.base import Layer, Weight
from tfmini.library.layers.functional import function_form
from tfmini.library.layers.options import Activation, Constraint, Regularizer
from tfmini.library.nn.activations import bias_add
from tfmini.library.nn.dropout import dropout as apply_dropout
from tfmini.ops.basic import identity
from tfmini.ops.dense import array, math
from tfmini_core import shapes

__all__ = ["Dense", "Dropout", "Flatten", "dense", "dropout", "flatten"]


class Affine(Layer):
    """What Dense and the convolutions share: a kernel, then a bias and an activation."""

    def __init__(
        self,
        activation: Activation = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        kernel_constraint: Constraint = None,
        bias_constraint: Constraint = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.activation = options.activation_of(activation)
        self.use_bias = use_bias
        self.kernel_initializer = kernel_initializer
        self.kernel_regularizer = kernel_regularizer
        self.kernel_constraint = kernel_constraint
        self.bias_initializer = bias_initializer
        self.bias_regularizer = bias_regularizer
        self.bias_constraint = bias_constraint

    def _add_configured(self, prefix: str, shape: Sequence[int], name: str | None = None) -> Weight:
        """A weight with the initializer, regularizer and constraint that begin with `prefix`."""
        kinds = ("initializer", "regularizer", "constraint")
        settings = {kind: getattr(self, f"{prefix}_{kind}") for kind in kinds}
        return self.add_weight(name or prefix, shape, **settings)

    def _add_bias(self, size: int) -> None:
        self.bias = self._add_configured("bias", [size]) if self.use_bias else None
        self.built = True

    def _finish(self, y: Tensor, data_format: str | None = None) -> Tensor:
        if self.bias is not None:
            y = bias_add(y, self.bias, data_format)
        return y if self.activation is None else self.activation(y)


class Dense(Affine):
    """`activation(inputs @ kernel + bias)`, along the last axis."""

    def __init__(
        self,
        units: int,
        activation: Activation = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Regularizer = None,
        bias_regularizer: Regularizer = None,
        activity_regularizer: Regularizer = None,
        kernel_constraint: Constraint = None,
        bias_constraint: Constraint = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            activation=activation,
            use_bias=use_bias,
            kernel_initializer=kernel_initializer,
            bias_initializer=bias_initializer,
            kernel_regularizer=kernel_regularizer,
            bias_regularizer=bias_regularizer,
            activity_regularizer=activity_regularizer,
            kernel_constraint=kernel_constraint,
            bias_constraint=bias_constraint,
            trainable=trainable,
            name=name,
            **kwargs,
        )
        self.units = int(units)
        if self.units < 0:
            raise ValueError(f"units must not be negative, but is {units}")

    def build(self, input_shape: Any) -> None:
        features = options.known_size(self.name, input_shape, -1)
        self.kernel = self._add_configured("kernel", [features, self.units])
        self._add_bias(self.units)

    def call(self, inputs: Tensor) -> Tensor:
        x = convert_to_tensor(inputs)
        static = shapes.with_rank_at_least(x.static_shape, 2, f"the input of '{self.name}'")
        if static is None or len(static) == 2:
            return self._finish(math.matmul(x, self.kernel))
        rows = math.matmul(array.reshape(x, [-1, static[-1] or array.shape(x)[-1]]), self.kernel)
        y = array.reshape(rows, array.concat([array.shape(x)[:-1], [self.units]], 0))
        y.set_shape([*static[:-1], self.units])
        return self._finish(y)


class Dropout(Layer):
    """Drops a share `rate` of the elements while `training`, which may be a tensor."""

    def __init__(
        self,
        rate: TensorLike = 0.5,
        noise_shape: TensorLike = None,
        seed: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        if isinstance(rate, int | float) and not 0 <= rate < 1:
            raise ValueError(f"rate must be in [0, 1), but is {rate}")
        self.rate = rate
        self.noise_shape = noise_shape
        self.seed = seed
        self._next_seed = seed

    def call(self, inputs: Tensor, training: TensorLike = False) -> Tensor:
        def dropped() -> Tensor:
            seed = self._next_seed
            self._next_seed = None if seed is None else seed + 1  # each use has its own mask
            return apply_dropout(inputs, None, self.noise_shape, seed, rate=self.rate)

        never = isinstance(self.rate, int | float) and self.rate == 0
        outputs: Tensor = options.smart_cond(
            False if never else training, dropped, lambda: identity(inputs)
        )
        return outputs


class Flatten(Layer):
    """One row for each example. Channels that come first are moved last beforehand."""

    def __init__(
        self, name: str | None = None, data_format: str = "channels_last", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.data_format = data_format
        self._channels_first = options.layout_of(2, data_format).channels_first

    def call(self, inputs: Tensor) -> Tensor:
        x = convert_to_tensor(inputs)
        static = shapes.with_rank_at_least(x.static_shape, 1, f"the input of '{self.name}'")
        if self._channels_first:
            if static is None:
                raise ValueError(f"channels_first needs the rank of '{x.name}'; use set_shape")
            if len(static) > 2:
                x = array.transpose(x, [0, *range(2, len(static)), 1])
        width = None if static is None else shapes.product(static[1:])
        return array.reshape(x, [-1, width] if width else [array.shape(x)[0], -1])


dense = function_form(Dense, "dense", reuse=(None, "name"))
dropout = function_form(Dropout, "dropout", training=(False, "seed"))
flatten = function_form(Flatten, "flatten")
