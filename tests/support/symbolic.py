"""Compiles a graph once with its sizes as symbols, and compares that code with NumPy at any size.

A failed guard leaves the step to NumPy, which then agrees with itself. So where the sizes are
ordinary ones and NumPy raises no error, the guards must hold too.
"""

import contextlib
import enum
import itertools
import re
from dataclasses import replace
from unittest import mock

import numpy as np

import tfmini
from tests.support.runtime import open_session
from tfmini_worker.compiler import pipeline
from tfmini_worker.compiler.cpu.executable import CpuExecutable
from tfmini_worker.compiler.ir.sizes import Symbol
from tfmini_worker.compiler.tracing.scopes import InvalidInputs
from tfmini_worker.compiler.xla import executable as xla
from tfmini_worker.compiler.xla import function_cache, padded_sizes, transfers

EDGES = (0, 1)
TAILS = (15, 16, 17, 33)  # around a whole number of vectors
_MAX_ELEMENTS = 1 << 18
# All that may need a constant, in the words of the lowerings that refuse a symbol.
_NEED_CONSTANTS = (
    "it needs a value, such as an axis",
    "a shape has a length that is not fixed",
    "the length of an index changes",
    "the shape of the filter changes",
    "the number of channels changes",
    "the size of the images changes",  # for the rarer ways to resize them
    "the radius is too large",  # unless the channels are known to be few
    "shapes that differ give a scalar",
    "it may change the shape of the variable",
)
_FOLDED_ONLY = "a label is repeated"  # such an Einsum is compiled only if it is a constant


class Symbols(enum.Enum):
    SEPARATE = "separate"  # one for each dimension, so that guards must relate them
    SHARED = "shared"  # one for each size, as when dimensions have always been equal
    PADDED = "padded"  # separate ones, on a GPU


@contextlib.contextmanager
def poisoned_padding(least=8):
    """Pads a GPU's inputs with what would show in a result, and so far that few sizes recompile."""

    def poison(shape, dtype):
        return np.full(shape, np.nan if dtype.kind == "f" else 101).astype(dtype)

    with (
        mock.patch.object(transfers, "blank", poison),
        mock.patch.object(
            function_cache, "bucket", lambda size: max(padded_sizes.bucket(size), least)
        ),
    ):
        yield


class SymbolicCompiler:
    """Compiles only while it `is_open`, and then for the widest signature that it can."""

    def __init__(self, symbols, fixed_sizes):
        self._symbols, self._compile = symbols, pipeline.compile_graph
        self.is_for_gpu = symbols is Symbols.PADDED
        self.is_open = self.has_cut = False
        self.fixed_sizes = {*EDGES, *fixed_sizes}  # a dimension of such a size is a constant
        self.calls = []  # for each native call, whether it succeeded

    @contextlib.contextmanager
    def installed(self):
        executable = xla.XlaExecutable if self.is_for_gpu else CpuExecutable
        call = executable.__call__

        def recorded(*args):
            results = call(*args)
            self.calls.append(results is not None)
            return results

        with (
            mock.patch.object(pipeline, "compile_graph", self._compile_widened),
            mock.patch.object(executable, "__call__", recorded),
            poisoned_padding() if self.is_for_gpu else contextlib.nullcontext(),
        ):
            yield

    def _compile_widened(self, graph, env, signature, *rest):
        if not self.is_open:
            return None
        outcome = self._compile(graph, env, self._widest(graph, env, signature), *rest)
        self.has_cut |= isinstance(outcome, pipeline.GraphBreaks)
        return outcome

    def _widest(self, graph, env, exact):
        def refusals(signature):
            traced = pipeline.trace_graph(graph, env, signature)
            return traced if isinstance(traced, pipeline.GraphBreaks) else {}

        places = [
            (field, index, axis)
            for field in ("shapes", "values")
            for index, pattern in enumerate(getattr(exact, field))
            for axis, entry in enumerate(pattern or ())
            if not self._stays(field, entry, exact.shapes[index])
        ]
        try:
            if refusals(exact):  # the graph is cut first, and each region then comes here
                return exact
        except InvalidInputs:
            return exact
        free = []

        def set_free(some):
            """As many as can be, found by halving."""
            reasons = refusals(self._widened(exact, free + some)).values()
            reasons = [each for each in reasons if _FOLDED_ONLY not in each]
            if self.is_for_gpu:  # where a cond may span two devices
                reasons = [each for each in reasons if "two branches of one cond" not in each]
            assert all(any(map(each.__contains__, _NEED_CONSTANTS)) for each in reasons), reasons
            if not reasons:
                free.extend(some)
            elif len(some) > 1:
                set_free(some[: len(some) // 2])
                set_free(some[len(some) // 2 :])

        set_free(places)
        kept = set(places) - set(free)
        self.fixed_sizes.update(exact.shapes[i][axis] for of, i, axis in kept if of == "shapes")
        return self._widened(exact, free)

    def _stays(self, field, entry, shape):
        """As in a real program, where a 1 that broadcasts, a -1 or an axis never changes."""
        return entry in (self.fixed_sizes if field == "shapes" else (-1, *EDGES) if shape else ())

    def _widened(self, exact, places):
        symbols = {}

        def entry(place, given):
            if place not in places and isinstance(given, int):
                return given
            is_value = place[0] == "values"
            key = given if self._symbols is Symbols.SHARED and not is_value else place
            return symbols.setdefault(key, Symbol(len(symbols), is_signed=is_value))

        def pattern(field, index, given):
            return given and tuple(entry((field, index, axis), x) for axis, x in enumerate(given))

        shapes = tuple(pattern("shapes", *each) for each in enumerate(exact.shapes))
        values = tuple(
            pattern("values", index, given) if shapes[index] == exact.shapes[index] else None
            for index, given in enumerate(exact.values)
        )
        return replace(exact, shapes=shapes, values=values)


class Twins:
    """Two sessions that take the same steps, one on the NumPy kernels and one on symbolic code.

    `run(session, args)` gives a list of arrays, and `compare(got, want, label)` checks two.
    """

    def __init__(self, sessions, compiler, run, compare):
        self.sessions, self.compiler, self._run, self._compare = sessions, compiler, run, compare
        self._are_in_step = True

    def compile_for(self, args, must_stay_compiled=True):
        self.compiler.is_open = True
        error = self.check(args, must_stay_compiled)
        self.compiler.is_open = False
        return error

    def check(self, args, must_stay_compiled=False):
        """The same values, or the same error, which it returns."""
        self.compiler.calls.clear()
        want = self._outcome(self.sessions[0], args)
        assert not self.compiler.calls, "the reference ran compiled code"
        got = self._outcome(self.sessions[1], args)
        label = f"symbolic code on {[x.shape if x.size > 8 else x for x in args]}"
        if isinstance(want, str) or isinstance(got, str):
            # On a GPU, twins that are out of step draw different samples, and only one may fail.
            if self._are_in_step or not self.compiler.is_for_gpu:
                assert _are_one_failure(got, want), f"{label} gave {got}, not {want}"
            # Regions run in another order, so other draws or updates may have come before it.
            self._are_in_step &= not (self.compiler.has_cut and _has_state(self.sessions[0].graph))
            return want
        if self._are_in_step:
            self._compare(got, want, label)
        assert all(self.compiler.calls) or not must_stay_compiled, f"a guard failed in {label}"
        return None

    def _outcome(self, session, args):
        try:
            return self._run(session, args)
        except tfmini.errors.OpError as error:
            return f"{type(error).__name__}: {error.message}"


def _are_one_failure(got, want):
    """The same error, unless several nodes are at fault and another of them came first."""
    if not (isinstance(got, str) and isinstance(want, str)) or got.startswith("InternalError"):
        return False
    ours, theirs = (re.findall("'.*?'", each)[:1] for each in (got, want))
    return got == want or ours != theirs


def _has_state(graph):
    return any("seed2" in op.attrs or op.type == "VariableV2" for op in graph.get_operations())


@contextlib.contextmanager
def open_twins(graph, symbols, run, compare, fixed_sizes=()):
    compiler = SymbolicCompiler(symbols, fixed_sizes)
    with graph.as_default():
        nothing = tfmini.no_op()
    with compiler.installed(), open_session(graph, jit=False) as reference:
        reference.run(nothing)  # a session reads TFMINI_JIT at its first run
        with open_session(graph, jit=True, on_gpu=compiler.is_for_gpu) as compiled:
            yield Twins((reference, compiled), compiler, run, compare)


def check_other_sizes(twins, args):
    """Runs code that was compiled for `args` on arguments like them."""
    rng = np.random.default_rng(0)
    sizes = sorted({size for x in args for size in x.shape} - twins.compiler.fixed_sizes)
    tails, odd = ((7,), 7) if twins.compiler.is_for_gpu else (TAILS, 17)
    changes = [{size: new} for size in sizes for new in (*EDGES, *tails)]
    changes += [dict.fromkeys(sizes, new) for new in (*EDGES, odd)] * (len(sizes) > 1)
    for change in changes:
        shapes = [[change.get(size, size) for size in x.shape] for x in args]
        if max(map(np.prod, shapes)) <= _MAX_ELEMENTS:
            resized = [_resized(rng, x, shape) for x, shape in zip(args, shapes)]
            twins.check(resized, must_stay_compiled=min(change.values()) > 1)
    for index, x in enumerate(args):
        for misfit in _misfits(rng, x):
            twins.check([*args[:index], misfit, *args[index + 1 :]])


def _misfits(rng, x):
    """`x` with one size changed, or one element if it may hold sizes."""
    for axis, size in enumerate(x.shape):
        for new in {*EDGES, size + 1} - {size}:
            yield _resized(rng, x, (*x.shape[:axis], new, *x.shape[axis + 1 :]))
    if x.dtype.kind == "i" and x.size <= 4:
        for place, change in itertools.product(np.ndindex(x.shape), (-1, 0, 1)):
            changed = x.copy()
            changed[place] = min(int(x[place]) + 1, np.iinfo(x.dtype).max) if change > 0 else change
            yield changed


def _resized(rng, x, shape):
    """Floats are drawn anew from the same range. Others repeat, so that sorted ids stay sorted."""
    if x.shape == tuple(shape):
        return x
    if not x.size:
        return np.full(shape, b"" if x.dtype == object else 0, x.dtype)
    if x.dtype.kind == "f" and np.isfinite(x).all() and (x != x.round()).any():
        return rng.uniform(x.min(), x.max(), shape).astype(x.dtype)
    return x[np.ix_(*(np.arange(new) * old // max(new, 1) for old, new in zip(x.shape, shape)))]
