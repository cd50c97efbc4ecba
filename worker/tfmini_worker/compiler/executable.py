"""A compiled region, and the Python around its one native call, which a small step mostly is."""

from __future__ import annotations

import functools
import operator
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfmini_core import limits
from tfmini_core.dtypes import Array
from tfmini_core.errors import OpError
from tfmini_worker.compiler import driver
from tfmini_worker.compiler.arena import plan_arena
from tfmini_worker.compiler.boundary import Boundary, Finish
from tfmini_worker.compiler.memory import Arenas, Recycler
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.engine import link, load
from tfmini_worker.compiler.native.splitting import cores
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.recipes import Launch
from tfmini_worker.compiler.tensors import Buffer, Home
from tfmini_worker.compiler.trace import Slot, Trace
from tfmini_worker.environment import Step
from tfmini_worker.recorder import KernelCost, Recorder

_MOST_STACK_BYTES = 16 << 10  # an arena this small lives on the native stack

_shape_of = operator.attrgetter("shape")


class Executable:
    """Call it with arguments like those that it was compiled for, from any number of threads.

    It gives None, having changed no variable, if the reference kernels must run instead.
    """

    def __init__(
        self,
        t: Trace,
        boundary: Boundary,
        launches: Sequence[Launch],
        kernels: Sequence[Kernel],
        finish: Finish | None,
        rounds: int = 1,
    ) -> None:
        """Without `finish`, the results stay inside the step, so their memory may be used again.

        With several `rounds`, the kernels are repeated while the first output is true.
        """
        self._finish = finish
        self.nodes = list(t.covered)
        self.kernel_nodes = [launch.nodes for launch in launches]
        self._costs, self._is_repeated = list(_costs(launches)), rounds > 1
        self.is_stale = False  # a variable no longer has the shape that the code assumes
        self._threads = t.env.options.intra_op_threads or cores()
        self._arenas = t.env.private.get("", Arenas, Arenas, container="compiler")

        slots = sorted(t.slots.values(), key=lambda slot: id(slot.variable))
        is_writing = any(slot.is_written for slot in slots)
        locked = [slot for slot in slots if is_writing or slot.is_gathered]
        self._locks = [slot.variable.lock for slot in locked]
        self._openers = [_opener(slot, slot in locked) for slot in slots]
        self._variable_shapes = [slot.storage.shape for slot in slots]
        self._output_shapes = [x.shape for x in boundary.outputs]
        self._output_types = [x.dtype for x in boundary.outputs]
        recyclers = [Recycler(x.shape, x.dtype) for x in boundary.outputs]
        is_recycling = finish is None and any(each.is_large for each in recyclers)
        self._recyclers = recyclers if is_recycling else None
        self._deliveries, self._counted = boundary.deliveries, boundary.counted
        self._supplies = [supply for _, supply in t.supplies]
        positions = list(boundary.inputs.values())
        self._positions = None if len(positions) == len(boundary.values) else positions

        # In the order that `__call__` lists their arrays. The arena comes last.
        listed = [
            *boundary.inputs,
            *(x.buffer for x in boundary.outputs),
            *(slot.storage.buffer for slot in slots),
            *([boundary.counts] if self._counted else []),
            *(buffer for buffer, _ in t.supplies),
        ]
        self._table = self._link(listed, launches, kernels, rounds, len(boundary.inputs))
        self._table_address = self._table.ctypes.data
        output_bytes = sum(x.size * x.dtype.itemsize for x in boundary.outputs)
        self.fits = self._arena_bytes + output_bytes <= limits.STEP_BYTES.value
        self._has_extras = bool(self._counted or self._supplies or self._arena_bytes)
        self._run = _load_driver(t.target)

    def _link(
        self,
        listed: Sequence[Buffer],
        launches: Sequence[Launch],
        kernels: Sequence[Kernel],
        rounds: int,
        first_output: int,
    ) -> Array:
        uses = [[b for b, _ in x.operands if b and b.home is Home.ARENA] for x in launches]
        offsets, size = plan_arena(uses)
        self._arena_bytes = size if size > _MOST_STACK_BYTES else 0
        arena = driver.FIRST_ARRAY + len(listed) if self._arena_bytes else driver.STACK
        bases = {buffer: driver.FIRST_ARRAY + index for index, buffer in enumerate(listed)}
        self._constants: list[Array] = []  # the table holds their addresses, and the code's
        self._libraries = {kernel: link(kernel) for kernel in kernels}

        def place(buffer: Buffer | None, offset: int) -> tuple[int, int]:
            if buffer is None:
                return driver.ABSOLUTE, 0
            offset *= buffer.dtype.itemsize
            if buffer.value is not None:
                self._constants.append(buffer.value)
                return driver.ABSOLUTE, buffer.value.ctypes.data + offset
            return (bases[buffer], offset) if buffer in bases else (arena, offsets[buffer] + offset)

        entries = [
            (self._libraries[kernel].address, [place(*operand) for operand in launch.operands])
            for launch, kernel in zip(launches, kernels)
        ]
        array_count = len(listed) + bool(self._arena_bytes)
        predicate = driver.FIRST_ARRAY + first_output
        return driver.make_table(array_count, size - self._arena_bytes, entries, rounds, predicate)

    def __call__(self, args: Sequence[Any], step: Step, clock: int = 0) -> list[Any] | None:
        if step.recorder is not None and not clock:
            return self._recorded(args, step, step.recorder)
        inputs = args if self._positions is None else [args[index] for index in self._positions]
        held = []
        try:
            if self._recyclers is None:
                outputs = list(map(np.empty, self._output_shapes, self._output_types))
            else:
                outputs = [recycler.take() for recycler in self._recyclers]
            for lock in self._locks:
                lock.acquire()
                held.append(lock)
            variables = list(map(operator.call, self._openers))
            if list(map(_shape_of, variables)) != self._variable_shapes:
                self.is_stale = True
                return None
            arrays = (*map(np.ascontiguousarray, inputs), *outputs, *variables)
            if self._has_extras:
                arrays += self._extras(args)
            status = self._run(self._threads, self._table_address, id(arrays), clock)
        except OpError:  # a variable has been cleared
            self.is_stale = True
            return None
        except MemoryError:  # the reference may need less, and otherwise names the node
            return None
        finally:
            for lock in held:
                lock.release()
        if self._arena_bytes:
            self._arenas.append(arrays[-1])
        if status:
            return None
        if step.report is not None and self not in step.state:  # a loop's body is listed once
            step.state[self] = True
            step.report.compiled_nodes.extend(self.nodes)
        if self._deliveries is None:
            return outputs
        results = [deliver(args, outputs) for deliver in self._deliveries]
        del outputs, arrays  # so that `finish` can tell which results nothing else refers to
        return results if self._finish is None else self._finish(results)

    def _extras(self, args: Sequence[Any]) -> tuple[Array, ...]:
        extras = [np.array(supply(), np.int64) for supply in self._supplies]
        if self._counted:
            extras.insert(0, np.array([len(args[index]) for index in self._counted], np.int64))
        if self._arena_bytes:
            extras.append(self._arenas.take(self._arena_bytes))
        return tuple(extras)

    def timed(self, args: Sequence[Any], step: Step) -> tuple[list[Any] | None, list[int]]:
        """The results, and the monotonic nanoseconds at the edges of `kernel_nodes`' kernels."""
        times = np.zeros(len(self.kernel_nodes) + 1, np.int64)
        return self(args, step, times.ctypes.data), times.tolist()

    def _recorded(self, args: Sequence[Any], step: Step, recorder: Recorder) -> list[Any] | None:
        start = time.monotonic_ns()
        results, edges = self.timed(args, step)
        if results is not None:
            if self._is_repeated:  # the last round's times stand for them all
                stretch = (edges[-1] - start) / max(edges[-1] - edges[0], 1)
                edges = [start + int((edge - edges[0]) * stretch) for edge in edges]
            recorder.note_region(self.nodes, self._costs, edges)
        return results


def _costs(launches: Sequence[Launch]) -> Iterator[KernelCost]:
    """A buffer is charged to the first kernel that touches it, which is the one that fills it."""
    seen: set[Buffer] = set()
    for launch in launches:
        new = {b for b, _ in launch.operands if b and b.home in (Home.ARENA, Home.OUTPUT)} - seen
        seen |= new
        allocated = sum(buffer.size * buffer.dtype.itemsize for buffer in new)
        yield KernelCost(launch.nodes, launch.recipe.emit is not None, allocated)


@functools.cache
def _load_driver(target: Target) -> Callable[[int, int, int, int], int]:
    return load(driver.driver_kernel(target))


def _opener(slot: Slot, is_locked: bool) -> Callable[[], Array]:
    """A region that only reads borrows the values instead, so its runs need not take turns."""
    if slot.is_written:
        return slot.variable.writable
    return slot.variable.peek if is_locked else slot.variable.read
