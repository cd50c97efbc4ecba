"""How a run holds its variables: locked if it writes any, and otherwise borrowed."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.cpu.backend import CpuModule
from tfmini_worker.compiler.ir.program import Cell

_HANDOVER_SECONDS = 1e-4  # enough for a thread that waits for a lock to take it


class Variables:
    def __init__(self, module: CpuModule) -> None:
        cells = self._cells = module.cells
        self.are_written_in_loop = module.has_writing_loop  # which releases the locks now and then
        locked = [cell for cell in cells if module.written or cell.is_gathered]
        held = set() if module.has_writing_loop else set(locked)
        self.locks = [each.lock for each in sorted((cell.variable for cell in locked), key=id)]
        self.openers = [_opener(cell, cell in module.written, cell in held) for cell in cells]
        self.shapes = [cell.shape for cell in cells]
        self.saved = [index for index, cell in enumerate(cells) if cell in module.saved]
        self._written = [index for index, cell in enumerate(cells) if cell in module.written]

    def restore(self, arrays: Sequence[Array], copies: Sequence[Array]) -> None:
        for index, copy in zip(self.saved, copies):
            np.copyto(arrays[index], copy)

    def let_others_in(self, arrays: list[Array]) -> bool:
        """Releases the locks briefly and refreshes `arrays`. True if another step wrote any."""
        variables = [self._cells[index].variable for index in self._written]
        # While a value is borrowed a writer must copy the variable, which reveals the write.
        lent = [variable.read() for variable in variables]
        for lock in self.locks:
            lock.release()
        try:
            time.sleep(_HANDOVER_SECONDS)
        finally:
            for lock in self.locks:
                lock.acquire()
        has_changed = any(x is not each.read() for x, each in zip(lent, variables))
        del lent
        for index, variable in zip(self._written, variables):
            arrays[index] = variable.writable()
        return has_changed


def _opener(cell: Cell, is_written: bool, is_locked: bool) -> Callable[[], Array]:
    """A program that only reads borrows the values instead, so its runs need not take turns."""
    if is_written:
        return cell.variable.writable
    return cell.variable.peek if is_locked else cell.variable.read
