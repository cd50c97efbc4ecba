"""`tfmini demo`."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import click

import tfmini as tf
from tfmini_core.cluster.credentials import Credentials, new_personal_token
from tfmini_core.graph.devices import site_of, task_name
from tfmini_core.proto.graph_pb2 import GraphDef
from tfmini_tools.cli.regression import Regression, distance
from tfmini_tools.launcher.local_cluster import LocalCluster
from tfmini_tools.launcher.signals import terminate_as_interrupt

_PASSES = {
    "prune": "kept only what this step needs",
    "bind": "tied each use of a variable to the variable",
    "nest": "made each loop one node, and dropped the aliases",
    "reads": "put reads and writes in order",
    "cse": "merged common subexpressions",
    "fold": "folded constants",
    "place": "gave each node a device",
    "rows": "made look-ups ask for each row once",
}
_PLUMBING = ("_Arg", "_Retval", "_Send", "_Recv", "Const", "NoOp")


@click.command()
def demo() -> None:
    """Train a small model on a cluster, and show how it ran.

    Starts a master, two workers and a parameter server on this machine, fits a line to 17 points
    through them, and compares each step with a published TensorFlow run.
    """
    jobs = {"master": 1, "worker": 2, "ps": 1}
    with terminate_as_interrupt(), _with_credentials(), LocalCluster(jobs) as cluster:
        _heading("Starting four processes")
        cluster.start()
        for (job, index), process in cluster.processes.items():
            click.echo(
                f"  {task_name(job, index):<30} {cluster.address(job, index)}  pid {process.pid}"
            )

        with (
            tf.Graph().as_default() as graph,
            tf.Session(cluster.address("master").target) as session,
        ):
            model = Regression("/job:ps/task:0", ["/job:worker/task:0", "/job:worker/task:1"])
            matches = _train(model, session)
            metadata = tf.RunMetadata()
            options = tf.RunOptions(output_partition_graphs=True)
            session.run(model.step, model.feeds, options, metadata)
        _show_passes(len(graph.get_operations()), metadata)
        _heading("Where each part ran")
        for part in metadata.partition_graphs:
            _show_part(part, set(metadata.compiled_nodes))
    if not matches:
        raise click.ClickException("the run differs from the published one")


@contextmanager
def _with_credentials() -> Iterator[None]:
    """So that the demo also runs where tasks cannot tell which user calls, as on macOS."""
    if Credentials.from_environment().are_required:
        yield
        return
    os.environ["TFMINI_TOKEN"] = new_personal_token()
    try:
        yield
    finally:
        del os.environ["TFMINI_TOKEN"]


def _train(model: Regression, session: tf.Session) -> bool:
    _heading("Training y = W * x + b, with half of the points on each worker")
    click.echo(f"  {'step':>5} {'loss':>8} {'W':>8} {'b':>8}   published")
    began, matching = time.perf_counter(), 0
    for ours, theirs in zip(model.train(session), model.published):
        matches = distance(ours, theirs) <= model.tolerance
        matching += matches
        verdict = "same" if matches else f"{theirs.loss:.4f} {theirs.weight:.4f} {theirs.bias:.4f}"
        click.echo(
            f"  {ours.step:>5} {ours.loss:8.4f} {ours.weight:8.4f} {ours.bias:8.4f}   {verdict}"
        )
    click.echo(
        f"  {matching} of {len(model.published)} rows match within {model.tolerance}; "
        f"{model.published[-1].step} steps took {time.perf_counter() - began:.1f} s"
    )
    return matching == len(model.published)


def _show_passes(built: int, metadata: tf.RunMetadata) -> None:
    _heading("What the master did to the graph")
    click.echo(f"  {'client':<10} {built:>4} nodes")
    for each in metadata.passes:
        if each.name in _PASSES:  # the others have nothing to do in this graph
            click.echo(f"  {each.name:<10} {each.nodes:>4} nodes  {_PASSES[each.name]}")
    parts = metadata.partition_graphs
    edges = sum(node.op == "_Send" for part in parts for node in part.node)
    click.echo(f"  {'partition':<10} {len(parts):>4} parts  joined by {edges} Send/Recv pairs")


def _show_part(part: GraphDef, compiled: set[str]) -> None:
    native = sum(node.name in compiled for node in part.node)
    click.echo(
        f"  {site_of(part.node[0].device)}: {len(part.node)} nodes, {native} of them compiled"
    )
    ops = Counter(node.op for node in part.node if node.op not in _PLUMBING)
    listed = ", ".join(op if count == 1 else f"{count} {op}" for op, count in ops.items())
    click.echo(click.wrap_text(listed, 100, "    runs   ", " " * 11))
    sends = [node for node in part.node if node.op == "_Send"]
    receivers = Counter(site_of(node.attr["recv_device"].s.decode()) for node in sends)
    for task, count in receivers.items():
        click.echo(f"    sends  {count} {'tensor' if count == 1 else 'tensors'} to {task}")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
