"""A program as one function for XLA, at one choice of padded sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import SingleDeviceSharding

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction, IrTensor, Program, While
from tfmini_worker.compiler.xla import chunks
from tfmini_worker.compiler.xla.list_values import PaddedList
from tfmini_worker.compiler.xla.padded_sizes import Capacities, PaddedSizes
from tfmini_worker.compiler.xla.translation import STATUS, Check, Translation, Value

_MAX_INLINED_BYTES = 16 << 10  # XLA is slow to compile a larger constant
_OPTIONS = {
    "xla_gpu_exclude_nondeterministic_ops": True,
    "xla_allow_excess_precision": False,  # or a cast to float16 and back would not round
}


class Interface:
    """The calling convention of a program's functions, whatever their padded sizes.

    The arguments are the written variables, the read-only ones, the large constants, the inputs,
    and then any streams and chunk lengths. The outputs are the written variables, the results, and
    then the streams and a report, which has the results' true sizes and says if a check failed.
    """

    def __init__(self, program: Program) -> None:
        main = program.main
        self.parameters, self.results = main.parameters, main.results
        instructions = list(main.walk())
        primitives = [each.primitive for each in instructions]
        updates = (x for x in primitives if isinstance(x, p.Update | p.UpdateRows))
        written = dict.fromkeys(cell for each in updates for cell in each.cells)
        read = dict.fromkeys(x.cell for x in primitives if isinstance(x, p.Read))
        self.written, self.read = list(written), [cell for cell in read if cell not in written]
        self.streams = list({x.stream: 0 for x in primitives if isinstance(x, p.RandomWords)})
        self.loops = [each for each in instructions if isinstance(each.primitive, While)]
        inputs = dict.fromkeys(x for each in instructions for x in each.inputs)
        self.constants = [
            x for x in inputs if x.known is not None and x.known.nbytes > _MAX_INLINED_BYTES
        ]
        self.loaded = {
            each.inputs[0]: each.primitive.list
            for each in instructions
            if isinstance(each.primitive, p.ListLoad)
        }
        self.found = [n for x in self.results for n in x.shape if not isinstance(n, int)]


class XlaFunction:
    def __init__(
        self,
        program: Program,
        interface: Interface,
        capacity: Capacities,
        device: Any,
        is_tf32: bool,
    ) -> None:
        self._main, self._interface = program.main, interface
        self._precision = "tensorfloat32" if is_tf32 else "highest"
        self._place = SingleDeviceSharding(device)
        self.padded = PaddedSizes(program, capacity)
        self.checks: list[Check] = []
        self.chunks = chunks.Chunks(len(interface.loops))
        self.call: Callable[..., tuple[Any, ...]] = jax.jit(
            self._run,
            in_shardings=self._place,
            out_shardings=self._place,
            donate_argnums=range(len(interface.written)),
            compiler_options=_OPTIONS,
        )
        with jax.enable_x64(True):
            sizes: Any = self.call.lower(*self._arguments()).compile().memory_analysis()
        inputs = jax.tree.leaves(list(map(self._argument, interface.parameters)))
        self.working_bytes: int = (
            sizes.temp_size_in_bytes
            + sizes.output_size_in_bytes
            - sizes.alias_size_in_bytes
            + sum(math.prod(x.shape) * x.dtype.itemsize for x in inputs)
        )
        self.probed_at_bytes = -1  # the most memory in use at which it was seen to fit

    def _arguments(self) -> Iterator[Any]:
        interface = self._interface
        yield from (self._array(x.shape, x.dtype) for x in (*interface.written, *interface.read))
        yield from map(self._argument, (*interface.constants, *interface.parameters))
        if interface.streams:
            yield self._array((len(interface.streams), 3), np.uint64)
        if interface.loops:
            yield self._array((1 + len(interface.loops),), np.int32)

    def _argument(self, x: IrTensor) -> Any:
        if (lst := self._interface.loaded.get(x)) is None:
            return None if x.dtype.hasobject else self._array(self.padded.shape(x), x.dtype)
        places, element = self.padded.places(lst), self.padded.element(lst)
        shapes = (), (places,), (places, len(element)), (places, *element)
        return PaddedList(*map(self._array, shapes, (np.int64, np.int8, np.int64, lst.dtype)))

    def _array(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=self._place)

    def _run(self, *arguments: Value) -> tuple[Value, ...]:
        # The user's program may have set these otherwise, for its own use of JAX.
        with (
            jax.default_matmul_precision(self._precision),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
        ):
            return self._translated(iter(arguments))

    def _translated(self, given: Iterator[Value]) -> tuple[Value, ...]:
        def poll(loop: Instruction, left: Value) -> Value:
            return self.chunks.poll(run, interface.loops.index(loop), left)

        interface, t = self._interface, Translation(self.padded, poll)
        originals = dict(zip(interface.written, given))
        t.state.update([*originals.items(), *zip(interface.read, given)])
        t.values.update(zip((*interface.constants, *interface.parameters), given))
        if interface.streams:
            streams = next(given)
            t.state.update(zip(interface.streams, map(tuple, streams)))
        if interface.loops:
            run, *lengths = next(given)
            t.state.update(zip(interface.loops, lengths))
        results = t.run(self._main)
        outputs = [*t.commit(originals), *results]
        self.checks = t.checks
        reached = [t.state[stream][2] for stream in interface.streams]
        if reached:
            outputs.append(streams.at[:, 2].set(jnp.stack(reached)))
        if report := [*map(t.size, interface.found), *reached, *[t.state[STATUS]] * bool(t.checks)]:
            outputs.append(jnp.stack([jnp.asarray(x).astype(np.int64) for x in report]))
        # JAX would hand back an argument itself, which the next update of a variable destroys.
        return tuple(jax.tree.map(jnp.copy, outputs))
