"""Describes a matrix product, and how it is cut along k."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tfmini_worker.compiler.native.splitting import unravel
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import (
    Int,
    ceil_div,
    choose,
    greatest,
    least,
    product,
    round_up,
)

_MAX_SHARED_SLICES = 16
_FEWEST_TASKS = 6  # with fewer, C must be cut finer too, and then slices only add work
_MIN_SLICE_CYCLES = 20_000


@dataclass(frozen=True)
class MatMul:
    """`C[..., m, n] = A[..., m, k] @ B[..., k, n]`.

    The batch shapes have one rank. On each axis they agree, or one is the constant 1.
    """

    element: Type
    m: Int
    n: Int
    k: Int
    transpose_a: bool = False
    transpose_b: bool = False
    batch_a: tuple[Int, ...] = ()
    batch_b: tuple[Int, ...] = ()

    @property
    def batch(self) -> tuple[Int, ...]:
        pairs = zip(self.batch_a, self.batch_b, strict=True)
        return tuple(of_b if of_a == 1 else of_a for of_a, of_b in pairs)

    @property
    def is_constant(self) -> bool:
        return all(isinstance(size, int) for size in (*self.batch, self.m, self.n, self.k))

    @property
    def has_one_b(self) -> bool:
        return all(size == 1 for size in self.batch_b)

    @property
    def b_stride(self) -> Int:
        """The length of B's rows as they are stored."""
        return self.k if self.transpose_b else self.n

    @property
    def results(self) -> Int:
        return product((*self.batch, self.m, self.n))

    def simplified(self) -> MatMul:
        """Drops transposes of vectors, stacks As that all meet one B, and joins batch axes."""
        spec = replace(
            self,
            transpose_a=self.transpose_a and 1 not in (self.m, self.k),
            transpose_b=self.transpose_b and 1 not in (self.n, self.k),
        )
        if spec.has_one_b and not spec.transpose_a:
            return replace(spec, m=product((*spec.batch, spec.m)), batch_a=(), batch_b=())
        if all((of_a == 1) == (of_b == 1) for of_a, of_b in zip(spec.batch_a, spec.batch_b)):
            batch = (product(spec.batch),)
            return replace(spec, batch_a=batch, batch_b=batch)
        return spec

    def cycles(self, target: Target) -> Int:
        """About how long one core takes."""
        m, n, k, lanes = self.m, self.n, self.k, target.lanes(self.element)
        multiplying = round_up(n, lanes) * k * m // (2 * lanes)
        return (multiplying + ((k + n) * m + k * n) // 4) * product(self.batch)

    def offsets(self, index: Int) -> tuple[Int, Int]:
        """Where A and B keep their matrices for product number `index` of the batch."""
        of_a, of_b = (self._matrix(index, own) for own in (self.batch_a, self.batch_b))
        return of_a * (self.m * self.k), of_b * (self.k * self.n)

    def _matrix(self, index: Int, own: tuple[Int, ...]) -> Int:
        if all(size != 1 or whole == 1 for size, whole in zip(own, self.batch)):
            return index
        number: Int = 0
        for coordinate, size in zip(unravel(index, self.batch), own):
            if size != 1:
                number = number * size + coordinate
        return number

    def slices(
        self, cycles: Int, tasks: Int, thinnest: int, thickest: int, repaying: Int = 0
    ) -> Int:
        """Into how many slices to cut k, whose products are computed apart and then added.

        A slice of more than `thickest` terms would lose digits. More slices give idle cores work,
        if C makes only a few `tasks`: then each has at least `thinnest` and `repaying` terms.
        The number of cores has no say, as it would change the results.
        """
        needed = greatest(ceil_div(self.k, thickest), 1)
        if isinstance(self.k, int) and self.k < 2 * thinnest:
            return needed
        affordable = least(self.k // greatest(repaying, thinnest), cycles // _MIN_SLICE_CYCLES)
        useful = least(affordable, _MAX_SHARED_SLICES // tasks) // 2 * 2
        return greatest(choose(useful * tasks >= _FEWEST_TASKS, useful, 1), needed)
