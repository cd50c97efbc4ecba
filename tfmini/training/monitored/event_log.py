"""The events that a training loop writes for TensorBoard about itself. A writer may be None."""

from __future__ import annotations

import logging
from typing import Any

from tfmini.framework.graph import Graph
from tfmini.saving.graph_defs.exporting import export_meta_graph, write_graph
from tfmini_core.proto.summary_pb2 import SessionLog, Summary

_log = logging.getLogger("tfmini")


def record_graph(graph: Graph, saver: Any, writer: Any, folder: str | None) -> None:
    """With a folder, the graph also goes there as `graph.pbtxt`."""
    graph_def = graph.as_graph_def(add_shapes=True)
    if folder is not None:
        write_graph(graph_def, folder, "graph.pbtxt")
    if writer is not None:
        writer.add_graph(graph)
        saver_def = None if saver is None else saver.saver_def
        writer.add_meta_graph(
            export_meta_graph(graph=graph, graph_def=graph_def, saver_def=saver_def)
        )


def record_start(writer: Any, step: int) -> None:
    """Marks a start, at which TensorBoard drops the later steps that a restore has undone."""
    if writer is not None:
        writer.add_session_log(SessionLog(status=SessionLog.START), step)


def record_checkpoint(writer: Any, path: str, step: int | None) -> None:
    if writer is not None:
        writer.add_session_log(SessionLog(status=SessionLog.CHECKPOINT, checkpoint_path=path), step)


def record_stop(writer: Any) -> None:
    if writer is not None:
        writer.add_session_log(SessionLog(status=SessionLog.STOP))


def record_rate(writer: Any, global_step: Any, rate: float, step: int) -> None:
    tag = f"{global_step.op.name}/sec"
    _log.info("%s: %g", tag, rate)
    if writer is not None:
        writer.add_summary(Summary(value=[Summary.Value(tag=tag, simple_value=rate)]), step)
