"""The hooks that stop, wait, feed, fetch and log. Those that write files are in `saving_hooks`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tfmini.framework.defaults import get_default_graph
from tfmini.library.queues.coordinator import Coordinator
from tfmini.training.hook import SessionRunArgs, SessionRunContext, SessionRunHook, SessionRunValues
from tfmini.training.monitored.backoff import Backoff
from tfmini.training.monitored.timer import SecondOrStepTimer
from tfmini.training.monitored.training_run import TrainingRun
from tfmini.training.step_counter import get_global_step

__all__ = [
    "FeedFnHook",
    "FinalOpsHook",
    "GlobalStepWaiterHook",
    "LoggingTensorHook",
    "NanLossDuringTrainingError",
    "NanTensorHook",
    "StopAtStepHook",
]

_log = logging.getLogger("tfmini")


class GlobalStepHook(SessionRunHook):
    """The base of hooks that fetch the global step with each step, and so get its new value."""

    def begin(self) -> None:
        self._global_step = get_global_step()
        if self._global_step is None:
            raise RuntimeError(
                f"{type(self).__name__} needs a global step; "
                "call tf.train.get_or_create_global_step() when you build the graph"
            )

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        return SessionRunArgs(self._global_step)

    def _read_step(self, session: Any) -> int:
        return int(session.run(self._global_step))


class StopAtStepHook(GlobalStepHook):
    """Stops at the global step `last_step`, or `num_steps` after the one at which it began."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("give exactly one of num_steps and last_step")
        self._num_steps = num_steps
        self._last_step = last_step

    def after_create_session(self, session: Any, coord: Coordinator) -> None:
        if self._last_step is None:
            self._last_step = self._read_step(session) + (self._num_steps or 0)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        last = self._last_step or 0
        # The fetched step can be one behind if an earlier hook advances it, so read it afresh.
        if run_values.results + 1 >= last and self._read_step(run_context.session) >= last:
            run_context.request_stop()


class GlobalStepWaiterHook(GlobalStepHook):
    """Holds back this worker's first step until the global step reaches `wait_until_step`."""

    def __init__(self, wait_until_step: int) -> None:
        self._wait_until_step = wait_until_step

    def begin(self) -> None:
        super().begin()
        self._has_started = self._wait_until_step <= 0

    def before_run(self, run_context: SessionRunContext) -> None:
        if self._has_started:
            return
        backoff, goal = Backoff(), self._wait_until_step
        while (step := self._read_step(run_context.session)) < goal:
            backoff.wait(f"the global step, now {step}, to reach {goal}")
        self._has_started = True


class NanLossDuringTrainingError(RuntimeError):
    """What NanTensorHook raises."""

    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """Raises, or else stops, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss_tensor = loss_tensor
        self._fail_on_nan_loss = fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss_tensor)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            for run in TrainingRun.of(run_context.session.graph):
                run.mark_diverged()
            if self._fail_on_nan_loss:
                raise NanLossDuringTrainingError
            _log.warning("The loss is NaN, so training stops")
            run_context.request_stop()


class LoggingTensorHook(SessionRunHook):
    """Logs tensors, at the level INFO, every so many of this worker's steps or seconds.

    `tensors` is a list of tensors or their names, or a dict that gives each a tag. `formatter`
    makes the line from a dict of their values.
    """

    def __init__(
        self,
        tensors: Mapping[Any, Any] | Iterable[Any],
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, but is {every_n_iter}")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        if isinstance(tensors, Mapping):
            self._tensors = {tag: tensors[tag] for tag in sorted(tensors)}
        else:
            self._tensors = {tensor: tensor for tensor in tensors}
        self._at_end = at_end
        self._formatter = formatter

    def begin(self) -> None:
        self._iteration = 0
        if self._timer is not None:
            self._timer.reset()
        self._fetches = [_tensor(each) for each in self._tensors.values()]

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        is_due = self._timer is not None and self._timer.should_trigger_for_step(self._iteration)
        return SessionRunArgs(self._fetches) if is_due else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._write(run_values.results)
        self._iteration += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._write(session.run(self._fetches))

    def _write(self, values: list[Any]) -> None:
        seconds = self._timer and self._timer.update_last_triggered_step(self._iteration)[0]
        tagged = dict(zip(self._tensors, values))
        with np.printoptions(suppress=True):
            if self._formatter is not None:
                line = self._formatter(tagged)
            else:
                line = ", ".join(f"{tag} = {value!s}" for tag, value in tagged.items())
                line += "" if seconds is None else f" ({seconds:.3f} sec)"
        _log.info("%s", line)


def _tensor(given: Any) -> Any:
    if isinstance(given, str) and ":" not in given:
        outputs = get_default_graph().get_operation_by_name(given).outputs
        if len(outputs) != 1:
            raise ValueError(f"'{given}' has {len(outputs)} outputs; name one, as in '{given}:0'")
        return outputs[0]
    return get_default_graph().as_graph_element(given)


class FinalOpsHook(SessionRunHook):
    """Runs `final_ops` when the loop ends, and keeps the result in `final_ops_values`."""

    def __init__(
        self, final_ops: Any, final_ops_feed_dict: Mapping[Any, Any] | None = None
    ) -> None:
        self._final_ops = final_ops
        self._feed_dict = final_ops_feed_dict
        self.final_ops_values: Any = None

    def end(self, session: Any) -> None:
        if self._final_ops is not None:
            self.final_ops_values = session.run(self._final_ops, feed_dict=self._feed_dict)


class FeedFnHook(SessionRunHook):
    """Feeds each step with the dict that `feed_fn` returns."""

    def __init__(self, feed_fn: Callable[[], Mapping[Any, Any]]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())
