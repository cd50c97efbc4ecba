"""`tf.train.SyncReplicasOptimizer`."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from tfmini.framework.build import op_scope
from tfmini.framework.collections import GraphKeys
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.library.queues.runners import QueueRunner
from tfmini.ops.basic import group, no_op
from tfmini.ops.dense.casts import cast
from tfmini.training.hook import SessionRunHook
from tfmini.training.optimizers.base import Gradient, Optimizer, with_gradients
from tfmini.training.sync.accumulators import (
    ConditionalAccumulator,
    ConditionalAccumulatorBase,
    SparseConditionalAccumulator,
)
from tfmini.training.sync.rounds import BarrierOps, Rounds
from tfmini.training.sync.runners import RoundsHook, RoundsRunner
from tfmini.variables.groups import report_uninitialized_variables
from tfmini.variables.variable import Variable
from tfmini_core import dtypes
from tfmini_core.graph.devices import parse_device

__all__ = ["SyncReplicasOptimizer"]


class SyncReplicasOptimizer(Optimizer):
    """Has `opt` apply the mean of the first `replicas_to_aggregate` gradients of each step.

    Replicas beyond that number are backups, whose late gradients are dropped. Running the op from
    `minimize` gives this replica's gradients, and returns when the chief has applied the round.
    """

    def __init__(
        self,
        opt: Optimizer,
        replicas_to_aggregate: int,
        total_num_replicas: int | None = None,
        variable_averages: Any = None,
        variables_to_average: Sequence[Variable] | None = None,
        use_locking: bool = False,
        name: str = "sync_replicas",
    ) -> None:
        super().__init__(use_locking, name)
        self._opt = opt
        self._needed = int(replicas_to_aggregate)
        self._replicas = self._needed if total_num_replicas is None else int(total_num_replicas)
        if min(self._needed, self._replicas) < 1:
            raise ValueError(
                "replicas_to_aggregate and total_num_replicas must be at least 1, "
                f"but are {self._needed} and {self._replicas}"
            )
        self._variable_averages = variable_averages
        self._variables_to_average = variables_to_average
        self._rounds: Rounds | None = None

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Variable]]:
        """This replica's own gradients, from the wrapped optimizer."""
        return self._opt.compute_gradients(*args, **kwargs)

    def apply_gradients(  # type: ignore[override]  # a tensor, as in TensorFlow
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Tensor:
        """Gives the gradients to the round, waits for its end, and yields the new global step."""
        pairs = with_gradients(list(grads_and_vars))
        if global_step is None:
            raise ValueError("SyncReplicasOptimizer needs global_step, to tell stale gradients")
        graph = global_step.graph
        with graph.as_default():
            with graph.control_dependencies(None):
                here = no_op()
                with graph.colocate_with(here):
                    local_step = Variable(
                        0,
                        False,
                        [GraphKeys.LOCAL_VARIABLES],
                        name="sync_rep_local_step",
                        dtype=dtypes.int64,
                    )
                self.ready_for_local_init_op = report_uninitialized_variables(
                    graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
                )
                self._build_shared_state(pairs, global_step, local_step, _replica_name(here))
            with op_scope(name, self._name):
                given = [
                    self._accumulate(accumulator, gradient, local_step)
                    for accumulator, (gradient, _) in zip(self._accumulators, pairs)
                ]
                with graph.control_dependencies(given):
                    reported = self._barrier.enqueue("report", local_step)
                with graph.control_dependencies([reported]):
                    next_step = self._barrier.next_step()
                train_op: Tensor = local_step.assign(next_step)
                with graph.control_dependencies(None):
                    self._build_chief(pairs, next_step.op)
        return train_op

    def _build_shared_state(
        self,
        pairs: list[tuple[Gradient, Variable]],
        global_step: Variable,
        local_step: Variable,
        replica: str,
    ) -> None:
        graph = global_step.graph
        self._global_step = global_step
        with graph.colocate_with(global_step):
            self._step = cast(global_step, dtypes.int64)
            self._barrier = BarrierOps(graph, self._needed, self._replicas, replica)
        self.local_step_init_op = local_step.assign(self._step)
        self._accumulators: list[ConditionalAccumulatorBase] = []
        for gradient, variable in pairs:
            shared_name = graph.unique_name(f"{variable.op.name}/grad_accum")
            declared = variable.dtype.base_dtype, variable.shape, shared_name
            with graph.colocate_with(variable):
                self._accumulators.append(
                    # A sparse mean would divide a row by the replicas that had it, and not by all.
                    SparseConditionalAccumulator(*declared, reduction_type="SUM")
                    if isinstance(gradient, IndexedSlices)
                    else ConditionalAccumulator(*declared)
                )

    def _accumulate(self, accumulator: Any, gradient: Gradient, local_step: Variable) -> Operation:
        if isinstance(gradient, IndexedSlices):
            op = accumulator.apply_grad(gradient.indices, gradient.values, local_step=local_step)
        else:
            op = accumulator.apply_grad(gradient, local_step)
        share = -(-self._needed // self._replicas)
        return _with_attrs(op, _replica=self._barrier.replica, _share=share, _needed=self._needed)

    def _mean(self, accumulator: Any, variable: Variable) -> Gradient:
        with variable.graph.colocate_with(variable):
            if isinstance(accumulator, ConditionalAccumulator):
                return accumulator.take_grad(self._needed)
            total = accumulator.take_indexed_slices_grad(self._needed)
            return IndexedSlices(total.values / self._needed, total.indices, total.dense_shape)

    def _build_chief(self, pairs: list[tuple[Gradient, Variable]], wait: Operation) -> None:
        global_step, barrier = self._global_step, self._barrier
        graph = global_step.graph
        means = [(self._mean(each, v), v) for each, (_, v) in zip(self._accumulators, pairs)]
        with graph.device(global_step.device):
            # At the top level, so that slots have the names that they have without this wrapper.
            with graph.name_scope(""):
                update = self._opt.apply_gradients(means, global_step)
                if self._variable_averages is not None:
                    with graph.control_dependencies([update]):
                        update = self._variable_averages.apply(self._variables_to_average)
            with graph.control_dependencies([update]):
                tokens = max(self._needed, self._replicas)
                update = barrier.enqueue_tokens(
                    "finish_round", cast(global_step.read_value(), dtypes.int64), tokens
                )
            resets = [
                _with_attrs(each.set_global_step(self._step), _role="reset")
                for each in self._accumulators
            ]
            resets.append(barrier.enqueue("reset", self._step))
            self.chief_init_op = group(
                self.local_step_init_op,
                barrier.enqueue("advance", self._step),
                *(each.set_global_step(self._step) for each in self._accumulators),
            )
            self._rounds = Rounds(
                barrier,
                wait,
                update,
                resets,
                self.local_step_init_op,
                self.ready_for_local_init_op,
                [each.num_accumulated() for each in self._accumulators],
            )

    def _built(self, method: str) -> Rounds:
        if self._rounds is None:
            raise ValueError(f"call minimize or apply_gradients before {method}")
        return self._rounds

    def make_session_run_hook(self, is_chief: bool, num_tokens: int = -1) -> SessionRunHook:
        """The hook that every replica gives to its monitored session. See `get_init_tokens_op`."""
        return RoundsHook(lambda: self._hook_parts(num_tokens), is_chief)

    def _hook_parts(self, num_tokens: int) -> tuple[Rounds, Operation | None]:
        rounds = self._built("opening the session")
        return rounds, self.get_init_tokens_op(num_tokens) if num_tokens > 0 else None

    def get_chief_queue_runner(self) -> QueueRunner:
        """What applies the rounds where there is no hook. Only the chief starts it."""
        rounds = self._built("get_chief_queue_runner")
        rounds.has_runner = True
        return RoundsRunner(rounds, self._barrier.tokens)

    def get_init_tokens_op(self, num_tokens: int = -1) -> Operation:
        """An op that lets `num_tokens` runs of the train op return before their round has ended.

        None are needed to start, and the default gives none: the batch that a replica computes
        before its round has ended is dropped.
        """
        self._built("get_init_tokens_op")
        with self._step.graph.as_default(), self._step.graph.colocate_with(self._global_step):
            return self._barrier.enqueue_tokens("head_start", self._step, max(num_tokens, 0))

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[Variable]:
        return self._opt.variables()


def _replica_name(here: Operation) -> str:
    """The worker's task if the graph names it, so that a restarted worker is the same replica."""
    device = parse_device(here.device)
    if device.task is None:
        return f"replica {secrets.token_hex(4)}"
    return str(device._replace(replica=device.replica or None))


def _with_attrs(op: Operation, **attrs: Any) -> Operation:
    op.attrs.update(attrs)
    return op
