"""One function that tests an op, or a whole model, on every path and against TensorFlow.

    check_op(lambda tf, x, y: tf.multiply(x, y), rand(3, 1), rand(4))

`build` gets the framework and one placeholder for each array, and returns any nest of tensors. The
arrays are fed, or folding would bypass the path under test.

With SYMBOLIC_ONLY in the environment, `check_op` takes no path but the symbolic one: with symbols
that are `separate` or `shared`, or with each of the graph's nodes `alone`. With `padded` it
takes the GPU's, where symbols give padding, and with `gpu` the GPU's for exact shapes.
"""

import enum
import functools
import os

import numpy as np
import pytest

import tfmini
from tests.support import runtime, symbolic
from tests.support.oracle import tensorflow
from tfmini.framework.build import build_operation

SEED = 7
_TOLERANCES = {2: 2e-2, 4: 2e-5, 8: 1e-9}  # by the bytes in a float
_rng = np.random.default_rng(0)
_checked_alone = set()


class Mode(enum.Enum):
    PLAIN = enum.auto()
    OPTIMIZED = enum.auto()
    JIT = enum.auto()
    PARTITIONED = enum.auto()
    GPU = enum.auto()


def reseed():
    """Called before each test, so that no test's data depends on which others ran."""
    global _rng
    _rng = np.random.default_rng(0)


def rand(*shape, dtype=np.float32, low=-2.0, high=2.0):
    return np.asarray(_rng.uniform(low, high, shape), dtype)


def ints(below, *shape, dtype=np.int32, low=0):
    return np.asarray(_rng.integers(low, below, shape), dtype)


def raw_op(tf, op_type, inputs, **attrs):
    """The outputs of an op that has no constructor. `inputs` has their names, in their order."""
    if tf is tfmini:
        return build_operation(op_type, *inputs.values(), **attrs).outputs
    return tf.nest.flatten(getattr(tf.raw_ops, op_type)(**inputs, **attrs))


def assert_same(got, want, label="", tolerance=None, slack=1):
    """Shape, dtype, then values."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), label
    if want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want, err_msg=label)
        return
    tolerance = slack * (tolerance or _TOLERANCES[np.finfo(want.dtype).dtype.itemsize])
    scale = max(1.0, float(np.abs(want[np.isfinite(want)]).max(initial=0)))
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=label)


def assert_all_same(got, want, label="", tolerance=None, slack=1):
    assert len(got) == len(want), label
    for index, pair in enumerate(zip(got, want)):
        assert_same(*pair, f"{label}, value {index}", tolerance, slack)


def check_op(
    build,
    *args,
    order=1,
    runs=1,
    tolerance=None,
    compiled=None,
    unknown_shapes=True,
    other_sizes=True,
    fixed_sizes=(),
):
    """Compares values, dtypes, static shapes, variable names and gradients with TensorFlow's.

    order: how many times to differentiate, with respect to the float arguments and the trainable
        variables. 0 for an op with no gradient.
    runs: how many times to run, for state. Variables are initialized first, and ops in the
        result are run too.
    compiled: op types whose nodes must run compiled under JIT. By default, the types of the
        results' own ops for which the compiler says it has a lowering.
    unknown_shapes: also build with placeholders of which only the rank is known. That graph
        is also compiled with its sizes as symbols.
    other_sizes: run that code on resized arguments too, and compare it with the NumPy kernels.
        False for a step that might then wait for ever.
    fixed_sizes: those that stay constants there, such as one that is split into axes of size 1.
    """
    args = [np.asarray(arg) for arg in args]
    case = functools.partial(_Case, build=build, args=args, order=order, runs=runs)
    only = os.environ.get("SYMBOLIC_ONLY")
    unsized = case(tfmini, known=False) if unknown_shapes and args else None
    if only == "gpu":
        ours = case(tfmini)
        assert_all_same(ours.run(Mode.GPU, compiled), ours.run(Mode.PLAIN), "GPU", tolerance)
    elif unsized and only == "alone":
        unsized.check_nodes_alone(tolerance)
    elif unsized:
        symbols = symbolic.Symbols(only or "separate")
        unsized.check_symbolic(symbols, compiled, tolerance, other_sizes, fixed_sizes)
    if only:
        return

    oracle = case(tensorflow())
    want = oracle.run_in_tensorflow()

    def compare(got, label):
        assert_all_same(got, want, label, tolerance)

    ours = case(tfmini)
    ours.assert_built_like(oracle)
    compare(ours.run_imported(), "our graph in TensorFlow")
    compare(ours.run(Mode.PLAIN), "PLAIN")
    compare(ours.run(Mode.OPTIMIZED), "OPTIMIZED")
    compare(ours.run(Mode.JIT, compiled), "JIT")
    compare(ours.run(Mode.GPU, compiled), "GPU")
    compare(case(tfmini, spread=True).run(Mode.PARTITIONED), "PARTITIONED")
    if unsized:
        compare(unsized.run(Mode.OPTIMIZED), "unknown shapes")


def check_error(build, *args, match=None, known_shapes=True):
    """Both frameworks raise the same class, whether while building or while running."""
    args = [np.asarray(arg) for arg in args]
    case = functools.partial(_Case, build=build, args=args, order=0, runs=1, known=known_shapes)
    with pytest.raises(Exception) as theirs:
        case(tensorflow()).run_in_tensorflow()
    for mode in Mode:
        with pytest.raises(Exception, match=match) as ours:
            case(tfmini, spread=mode is Mode.PARTITIONED).run(mode)
        assert ours.type.__name__ in [cls.__name__ for cls in theirs.type.__mro__[:-3]], (
            f"{mode.name} raised {ours.value!r}, and TensorFlow {theirs.value!r}"
        )


class _Case:
    """`build` and its gradients, in a graph of one framework."""

    def __init__(self, tf, build, args, order, runs, known=True, spread=False):
        self.tf, self.runs = tf, runs
        self.graph = tf.Graph()
        with self.graph.as_default(), tf.device(runtime.spread_over_tasks() if spread else None):
            self.graph.seed = SEED
            inputs = [
                tf.placeholder(tf.as_dtype(arg.dtype), arg.shape if known else [None] * arg.ndim)
                for arg in args
            ]
            built = tf.nest.flatten(build(tf, *inputs), expand_composites=True)
            self.targets = [item for item in built if isinstance(item, tf.Operation)]
            self.outputs = [tf.convert_to_tensor(x) for x in built if x not in self.targets]
            self.feeds = {tensor.name: arg for tensor, arg in zip(inputs, args)}
            trainable = self.graph.get_collection("trainable_variables")
            sources = [x for x in inputs if x.dtype.is_floating] + trainable
            self.fetches, latest = list(self.outputs), self.outputs
            for _ in range(order):
                latest = _gradients(tf, latest, sources)
                self.fetches += latest
            self.variables = [
                *self.graph.get_collection("variables"),
                *self.graph.get_collection("local_variables"),
            ]

    def assert_built_like(self, oracle):
        assert [v.name for v in self.variables] == [v.name for v in oracle.variables]
        for ours, theirs in zip(self.outputs, oracle.outputs, strict=True):
            assert ours.dtype.base_dtype.name == theirs.dtype.base_dtype.name
            if theirs.shape.rank is not None:  # we may know more than TensorFlow, but never less
                assert ours.shape.rank == theirs.shape.rank, (ours, theirs)
                for mine, known in zip(ours.shape.as_list(), theirs.shape.as_list()):
                    assert known is None or mine == known, (ours, theirs)

    def run_in_tensorflow(self, graph=None):
        tf = tensorflow()
        config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Session(graph=graph or self.graph, config=config) as session:
            return self._run(session)

    def run_imported(self):
        tf = tensorflow()
        with tf.Graph().as_default() as graph:
            serialized = self.graph.as_graph_def().SerializeToString()
            tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
        return self.run_in_tensorflow(graph)

    def run(self, mode, compiled=None):
        options = runtime.traced() if mode is Mode.GPU else {"run_metadata": tfmini.RunMetadata()}
        metadata = options["run_metadata"]
        with runtime.open_session(
            self.graph,
            optimize=mode is not Mode.PLAIN,
            jit=mode in (Mode.JIT, Mode.GPU),
            on_gpu=mode is Mode.GPU,
            on_cluster=mode is Mode.PARTITIONED,
        ) as session:
            values = self._run(session, **options)
        for tensor, value in zip(self.fetches, values):
            assert tensor.shape.is_compatible_with(np.shape(value)), (tensor, np.shape(value))
        if mode is Mode.JIT:
            runtime.assert_compiled(self.graph, self.outputs, metadata, compiled)
        elif mode is Mode.GPU:
            runtime.assert_ran_on_gpu(self.graph, self.outputs, metadata, compiled)
        else:
            assert not metadata.compiled_nodes
        return values

    def check_symbolic(self, symbols, compiled, tolerance, other_sizes, fixed_sizes):
        metadata, args = tfmini.RunMetadata(), list(self.feeds.values())

        def run(session, args):
            return self._steps(session, dict(zip(self.feeds, args)), **options.get(session, {}))

        # Resized arguments make longer sums, which round more.
        compare = functools.partial(assert_all_same, tolerance=tolerance, slack=5)
        with symbolic.open_twins(self.graph, symbols, run, compare, fixed_sizes) as twins:
            for session in twins.sessions:
                self._initialize(session)
            options = {twins.sessions[1]: {"run_metadata": metadata}}
            assert twins.compile_for(args) is None
            runtime.assert_compiled(self.graph, self.outputs, metadata, compiled)
            if other_sizes and twins.compiler.calls:
                symbolic.check_other_sizes(twins, args)

    def check_nodes_alone(self, tolerance):
        """In a graph, one node's guard can hide that another has none."""
        ops = [op for op in self.graph.get_operations() if runtime.can_run_alone(op)]
        with runtime.open_session(self.graph, optimize=False) as session:
            self._initialize(session)
            inputs = session.run([list(op.inputs) for op in ops], self.feeds)
        for op, values in zip(ops, inputs):
            args = [np.asarray(x) for x in values]
            kind = op.type, *((x.ndim, 0 in x.shape or 1 in x.shape) for x in args)
            if kind not in _checked_alone:
                _checked_alone.add(kind)
                copy = _Case(tfmini, functools.partial(_copied, op), args, 0, 1, known=False)
                copy.check_symbolic(symbolic.Symbols.SEPARATE, [], tolerance, True, ())

    def _run(self, session, **options):
        self._initialize(session)
        return self._steps(session, self.feeds, **options)

    def _initialize(self, session):
        for variable in self.variables:  # one by one, as an initial value may read an earlier one
            session.run(variable.initializer.name, self.feeds)

    def _steps(self, session, feeds, **options):
        names = [tensor.name for tensor in self.fetches]
        values = []
        for _ in range(self.runs):
            # TensorFlow gives no order to a step's reads and writes, so these are two steps.
            values += session.run(names, feeds, **options)
            if self.targets:
                session.run([op.name for op in self.targets], feeds)
        return [np.array(value, object) if isinstance(value, bytes) else value for value in values]


def _copied(op, tf, *inputs):
    return tf.get_default_graph().create_op(op.type, inputs, op.attrs).outputs


def _gradients(tf, ys, xs):
    """Of a weighted sum of the float `ys`. A missing gradient counts as zeros."""
    ys = [y for y in ys if y.dtype.is_floating]
    if not (ys and xs):
        return []
    weights = [_weights(tf, y, index) for index, y in enumerate(ys)]
    return [
        tf.zeros_like(x) if g is None else tf.convert_to_tensor(g)
        for x, g in zip(xs, tf.gradients(ys, xs, weights))
    ]


def _weights(tf, y, index):
    """Unequal along every axis, so that a gradient that lands in the wrong place shows."""
    dtype, shape = y.dtype.base_dtype, y.shape
    if shape.is_fully_defined():
        counts = np.arange(shape.num_elements()).reshape(shape.as_list()) + index
        return tf.constant((counts * 7 % 11 + 1) / 8, dtype)
    counts = tf.reshape(tf.range(tf.size(y)), tf.shape(y)) + index
    return tf.cast(counts * 7 % 11 + 1, dtype) / 8
