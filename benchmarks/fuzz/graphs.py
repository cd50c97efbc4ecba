"""The graphs that the fuzzer starts from: working programs, and nodes made up from the schemas."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import GenericAlias
from typing import Any

import numpy as np

import tfmini as tf
from benchmarks.fuzz.values import COMMON_DTYPES, make_attr, make_tensor
from tfmini_core import dtypes
from tfmini_core.dtypes import Array, DType
from tfmini_core.graph.ir import Node, Ref
from tfmini_core.proto.graph_pb2 import GraphDef
from tfmini_core.schema import OpSchema, all_schemas
from tfmini_core.shapes import ShapeAttr
from tfmini_core.wire import graph_codec


@dataclass
class Program:
    graph: GraphDef
    feeds: dict[str, Array]
    fetches: list[str]
    targets: list[str]
    setup: list[str]  # targets to run first


def _nhwc(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.tile(x, [2, 2]), [2, 4, 4, 3])


def _first(dataset: tf.data.Dataset) -> tf.Tensor:
    return tf.convert_to_tensor(dataset.make_one_shot_iterator().get_next())


def _queued(x: tf.Tensor) -> tf.Tensor:
    queue = tf.FIFOQueue(8, tf.float32, shapes=[[6]])
    with tf.control_dependencies([queue.enqueue_many(x)]):
        return tf.convert_to_tensor(queue.dequeue_many(4))


def _saved(w: tf.Variable) -> tf.Tensor:
    name = tf.train.Saver().as_saver_def().save_tensor_name
    return tf.get_default_graph().get_tensor_by_name(name)


def _on_ps(x: tf.Tensor) -> tf.Tensor:
    with tf.device("/job:ps"):
        return x * 2


def _sparse(x: tf.Tensor, i: tf.Tensor) -> tf.SparseTensor:
    return tf.SparseTensor(tf.cast(tf.stack([i, i], 1), tf.int64), x[0, :4], [4, 4])


# Each takes floats [4, 6], integers [4] and a variable [6, 6]. Most have compiled forms.
_MODELS: list[Callable[[tf.Tensor, tf.Tensor, tf.Variable], tf.Tensor]] = [
    lambda x, i, w: tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w), w[0])),
    lambda x, i, w: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=i, logits=x @ w),
    lambda x, i, w: tf.nn.softmax_cross_entropy_with_logits_v2(labels=x, logits=x @ w),
    lambda x, i, w: tf.nn.conv2d(_nhwc(x), tf.reshape(w, [2, 2, 3, 3]), [1, 2, 1, 1], "SAME"),
    lambda x, i, w: tf.nn.depthwise_conv2d(_nhwc(x), tf.reshape(w, [2, 2, 3, 3]), [1] * 4, "VALID"),
    lambda x, i, w: tf.nn.max_pool(_nhwc(x @ w), [1, 2, 2, 1], [1, 2, 2, 1], "SAME"),
    lambda x, i, w: tf.nn.avg_pool(_nhwc(x @ w), [1, 3, 3, 1], [1, 1, 1, 1], "VALID"),
    lambda x, i, w: tf.nn.fused_batch_norm(_nhwc(x), w[0, :3], w[1, :3])[0],
    lambda x, i, w: tf.nn.lrn(_nhwc(x @ w)),
    lambda x, i, w: tf.image.resize_bilinear(_nhwc(x @ w), [3, 5]),
    lambda x, i, w: tf.nn.embedding_lookup(w, i) * x,
    lambda x, i, w: tf.gather(x @ w, i, axis=1),
    lambda x, i, w: tf.gather_nd(w, tf.stack([i, i], 1)),
    lambda x, i, w: tf.scatter_nd(i[:, None], x @ w, [5, 6]),
    lambda x, i, w: tf.scatter_add(w, i, x),
    lambda x, i, w: tf.unsorted_segment_sum(x @ w, i, 5),
    lambda x, i, w: tf.segment_mean(x @ w, i),
    lambda x, i, w: tf.one_hot(i, 6) @ w,
    lambda x, i, w: tf.pad(x @ w, [[1, 2], [0, 1]])[1:-1:2, ::-1],
    lambda x, i, w: tf.slice(x @ w, [i[1], 1], [2, 3]) + w[i[2], :3],
    lambda x, i, w: tf.concat(tf.split(x @ w, [2, 4], 1)[::-1], 1),
    lambda x, i, w: tf.stack(tf.unstack(tf.transpose(x @ w)), 1),
    lambda x, i, w: tf.cumsum(tf.reverse(x @ w, [1]), 1) / tf.reduce_max(x, 1, keepdims=True),
    lambda x, i, w: tf.where(x > 0, x @ w, tf.broadcast_to(w[0], [4, 6])),
    lambda x, i, w: tf.cast(tf.argmax(x, 1, output_type=tf.int32) // (i + 1) % (i + 2), tf.float32),
    lambda x, i, w: tf.nn.top_k(x @ w, 2)[0],
    lambda x, i, w: tf.nn.dropout(x @ w, 0.5) + tf.random_normal([4, 6]),
    lambda x, i, w: tf.einsum("ij,jk->ki", x, w),
    lambda x, i, w: tf.matmul(tf.reshape(x, [2, 2, 6]), tf.reshape(w, [2, 3, 6]), transpose_b=True),
    lambda x, i, w: tf.dynamic_stitch([i, i + 4], [x, x @ w]),
    lambda x, i, w: tf.sparse_tensor_dense_matmul(_sparse(x, i), x @ w),
    lambda x, i, w: tf.cond(i[1] > 0, lambda: x @ w, lambda: _on_ps(x)),
    lambda x, i, w: tf.while_loop(lambda n, y: n < i[3], lambda n, y: (n + 1, y @ w), [0, x])[1],
    lambda x, i, w: tf.scan(lambda a, b: tf.tanh(a * w[0] + b), x),
    lambda x, i, w: tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), x[:, :, None], i, dtype=x.dtype)[
        0
    ],
    lambda x, i, w: _on_ps(x @ w) + x,
    lambda x, i, w: _queued(x),
    lambda x, i, w: _saved(w),
    lambda x, i, w: _first(tf.data.Dataset.range(9).map(lambda n: n * 2).shuffle(4).batch(2)),
    lambda x, i, w: _first(
        tf.data.TextLineDataset("data").repeat(2).prefetch(1).padded_batch(2, [])
    ),
    lambda x, i, w: tf.string_to_hash_bucket_fast(tf.string_split(tf.as_string(i)).values, 7),
    lambda x, i, w: tf.summary.merge(
        [tf.summary.histogram("h", x), tf.summary.image("i", _nhwc(x))]
    ),
]
_OPTIMIZERS = ("GradientDescentOptimizer", "AdamOptimizer", "AdagradOptimizer", "FtrlOptimizer")


def seed_programs() -> Iterator[Program]:
    """Each model's result and, where it has a gradient, its training step too."""
    feeds: dict[str, Array] = {
        "x:0": np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 6),
        "i:0": np.arange(4, dtype=np.int32),
    }
    for number, model in enumerate(_MODELS):
        with tf.Graph().as_default() as graph:
            x = tf.placeholder(tf.float32, [None, 6], "x")
            i = tf.placeholder(tf.int32, [None], "i")
            w = tf.Variable(np.eye(6, dtype=np.float32), name=f"w{number}")
            result = model(x, i, w)
            yield Program(graph.as_graph_def(), feeds, [result.name], [], _initializers())
            if result.dtype is tf.float32 and _is_trainable(result):
                optimizer = getattr(tf.train, _OPTIMIZERS[number % len(_OPTIMIZERS)])(0.1)
                step = optimizer.minimize(result)
                yield Program(graph.as_graph_def(), feeds, [], [step.name], _initializers())


def _is_trainable(result: tf.Tensor) -> bool:
    return any(g is not None for g in tf.gradients(result, tf.trainable_variables()))


def _initializers() -> list[str]:
    return [variable.initializer.name for variable in tf.global_variables()]


class NodeGenerator:
    """Makes up a node of any op type, with inputs of the right types and of any value."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self.schemas = [
            schema
            for name, schema in sorted(all_schemas().items())
            if not name.startswith("_") and not schema.has_bodies
        ]
        self._nodes: list[Node] = []
        self._feeds: dict[str, Array] = {}
        self._shape: tuple[int, ...] = ()

    def program(self) -> Program:
        self._nodes, self._feeds = [], {}
        self._shape = tuple(self._rng.choices([1, 2, 3], k=self._rng.choice([0, 1, 1, 2, 2, 3, 4])))
        node = self._node(self._rng.choice(self.schemas), depth=0)
        ports = [n for n, dtype in enumerate(node.dtypes) if dtype.is_numpy_compatible]
        fetches = [f"{node.name}:{port}" for port in ports[:4]]
        setup = [each.name for each in self._nodes if each.name.startswith("setup")]
        graph = graph_codec.encode_nodes(self._nodes)
        return Program(graph, self._feeds, fetches, [node.name], setup)

    def _add(self, stem: str, op: str, *inputs: Ref, **attrs: Any) -> Ref:
        self._nodes.append(Node(f"{stem}{len(self._nodes)}", op, inputs, attrs))
        return Ref(self._nodes[-1].name)

    def _node(self, schema: OpSchema, depth: int) -> Node:
        attrs = self._attrs(schema)
        inputs = [self._input(dtype, schema, depth) for dtype in schema.input_dtypes(attrs)]
        self._add("n", schema.name, *inputs, **attrs)
        return self._nodes[-1]

    def _attrs(self, schema: OpSchema) -> dict[str, Any]:
        rng, length = self._rng, self._rng.randint(1, 2)
        attrs: dict[str, Any] = {}
        counts = {port.count_attr for port in schema.inputs + schema.outputs}
        for name, attr in schema.attrs.items():
            is_list = isinstance(attr.kind, GenericAlias)
            kind = attr.kind.__args__[0] if is_list else attr.kind
            if name in counts:
                attrs[name] = length
            elif isinstance(attr.default, kind | tuple) and rng.random() < 0.7:
                attrs[name] = attr.default
            elif is_list:
                size = rng.choice([1, 2, 4, 4, 5]) if kind is int else length
                attrs[name] = tuple(self._attr(kind, attr.allowed) for _ in range(size))
            else:
                attrs[name] = self._attr(kind, attr.allowed)
        return attrs

    def _attr(self, kind: type, allowed: Collection[object] | None) -> Any:
        if not allowed:
            return make_attr(self._rng, kind)
        choices = sorted(allowed, key=repr)
        usual = [each for each in choices if each in COMMON_DTYPES[:3]] if kind is DType else []
        return self._rng.choice(usual if usual and self._rng.random() < 0.7 else choices)

    def _input(self, dtype: DType, consumer: OpSchema, depth: int) -> Ref:
        rng = self._rng
        if dtype.is_ref or (dtype is dtypes.resource and "Resource" in consumer.name):
            return self._variable(dtype)
        if not dtype.is_numpy_compatible:
            return self._handle(dtype, consumer, depth)
        shape = rng.choice([self._shape, self._shape, (), (), (len(self._shape),), None])
        value = make_tensor(rng, dtype, shape)
        if rng.random() < 0.2:
            return self._add("constant", "Const", dtype=dtype, value=value)
        fed = self._add("fed", "Placeholder", dtype=dtype)
        self._feeds[str(fed)] = value
        return fed

    def _variable(self, dtype: DType) -> Ref:
        held = dtype.base_dtype if dtype.is_ref and dtype.is_numpy_compatible else dtypes.float32
        value = make_tensor(self._rng, held, self._shape)
        initial = self._add("constant", "Const", dtype=held, value=value)
        op = "VariableV2" if dtype.is_ref else "VarHandleOp"
        shape = ShapeAttr(self._shape)
        variable = self._add(f"variable{self._rng.getrandbits(32)}_", op, dtype=held, shape=shape)
        if dtype.is_ref:
            self._add("setup", "Assign", variable, initial, T=held)
        else:
            self._add("setup", "AssignVariableOp", variable, initial, dtype=held)
        return variable

    def _handle(self, dtype: DType, consumer: OpSchema, depth: int) -> Ref:
        """From an op that makes one, and usually of the consumer's own family."""
        makers = [s for s in self.schemas if s.outputs and s.outputs[0].dtype is dtype]
        if depth > 1:
            makers = [s for s in makers if all(port.dtype is not dtype for port in s.inputs)]
        families = ("Queue", "Reader", "Dataset", "Iterator", "TensorList", "TensorArray", "Stack")
        family = [s for s in makers if any(f in s.name and f in consumer.name for f in families)]
        maker = self._rng.choice(family if family and self._rng.random() < 0.9 else makers)
        return Ref(self._node(maker, depth + 1).name)
