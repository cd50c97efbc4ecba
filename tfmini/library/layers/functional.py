"""Makes the function form of a layer class, as `dense` is of `Dense`."""

import inspect
from collections.abc import Callable
from typing import Any

from tfmini.framework.build import TensorLike, graph_of
from tfmini.framework.tensor import Tensor
from tfmini.library.layers.base import Layer


def function_form(
    layer_class: Callable[..., Layer], name: str, **inserted: tuple[Any, str]
) -> Callable[..., Tensor]:
    """A function of `inputs` and the class's arguments, which makes a layer and calls it once.

    `inserted` has the function's own parameters, `reuse` and those of the layer's `call`: each
    with its default, and the parameter that it follows.
    """
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter("inputs", kind)]
    parameters += [p for p in inspect.signature(layer_class).parameters.values() if p.kind is kind]
    for key, (default, follows) in inserted.items():
        place = [each.name for each in parameters].index(follows) + 1
        parameters.insert(place, inspect.Parameter(key, kind, default=default))
    signature = inspect.Signature(parameters)

    def function(*args: Any, **kwargs: Any) -> Tensor:
        try:
            options = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"tf.layers.{name}: {error}") from None
        inputs: TensorLike = options.pop("inputs")
        if "reuse" in inserted:  # the name is then the scope itself, so that variables are shared
            options.update(_reuse=options.pop("reuse", None), _scope=options.get("name"))
        for_call = {key: options.pop(key) for key in inserted if key in options}
        with graph_of([inputs]).as_default():
            outputs: Tensor = layer_class(**options)(inputs, **for_call)
        return outputs

    function.__name__ = function.__qualname__ = name
    function.__doc__ = layer_class.__doc__
    vars(function)["__signature__"] = signature
    return function
