"""A session's graph, and the pipeline that turns it into parts for one kind of step."""

import copy
import logging
from collections.abc import Callable, Sequence
from functools import partial

from tfmini_core import settings, watching
from tfmini_core.errors import InternalError, InvalidArgumentError, OpError
from tfmini_core.ir import Graph, Node, forward_predecessors
from tfmini_core.printing import format_graph
from tfmini_core.services import SessionOptions, Signature, Stage
from tfmini_core.validation import checked_nodes, expanded_size
from tfmini_master.colocation import Colocation
from tfmini_master.passes.bind import bind_variables
from tfmini_master.passes.checkpoints import guard_checkpoints
from tfmini_master.passes.cse import merge_common
from tfmini_master.passes.fold import Evaluate, fold_constants
from tfmini_master.passes.hoist import hoist_reads
from tfmini_master.passes.inline import inline_functions
from tfmini_master.passes.nest import nest_loops
from tfmini_master.passes.partition import Part, partition
from tfmini_master.passes.place import Placer
from tfmini_master.passes.prune import prune
from tfmini_master.passes.reads import order_variables
from tfmini_master.passes.resources import rewrite_resources
from tfmini_master.passes.resume import resume_state
from tfmini_master.passes.rows import deduplicate_rows
from tfmini_master.passes.watch import collect_watched, mark_watched

Observer = Callable[[str, Graph], None]

_log = logging.getLogger("tfmini")


class Planner:
    def __init__(self, devices: Sequence[str], options: SessionOptions, evaluate: Evaluate) -> None:
        """`devices` come in order of preference."""
        self.nodes: dict[str, Node] = {}
        self._size = 0
        self._options = options
        self._evaluate = evaluate
        self._colocation = Colocation(self.nodes)
        self._placer = Placer(devices, self._colocation, options.allow_soft_placement)
        self._first_device = devices[0]
        self._watched: dict[int, list[str]] = {}  # for each channel, a device of each of its tasks

    def extend(self, nodes: Sequence[Node]) -> None:
        """Adds all of the nodes, or none."""
        size = expanded_size(nodes, self._size)
        for node in nodes:
            _check_is_public(node)
        self.nodes.update(checked_nodes(nodes, self.nodes))
        self._size = size
        self._colocation.add(nodes)

    def plan(self, signature: Signature, observe: Observer | None = None) -> dict[str, Part]:
        """Each task's part. `observe` is shown the graph after each pass, and then each part."""

        def show(stage: str, graph: Graph) -> None:
            _debug(stage, graph)
            if observe is not None:
                observe(stage, graph)

        if (channel := watching.collected_channel(signature)) is not None:
            devices = self._watched.get(channel) or [self._first_device]
            return partition(collect_watched(channel, devices))
        signature, channel = watching.split_watched(signature)
        graph = prune(self.nodes, signature)
        show("prune", graph)
        for name, rewrite in self._passes(channel, signature.resumed):
            graph = rewrite(graph)
            show(name, graph)
        if self._options.log_device_placement:
            _log.warning("\n".join(f"{n.name}: ({n.op}): {n.device}" for n in graph.walk()))
        parts = partition(graph)
        if channel is not None:
            self._watched[channel] = [next(iter(part.graph)).device for part in parts.values()]
        for task, part in parts.items():
            show(task, part.graph)
        return parts

    def preview(self, signature: Signature) -> list[Stage]:
        """What `plan` would show now. A copy does the planning, since placements are for ever."""
        shared = {id(each): each for each in (self.nodes, self._evaluate)}
        stages: list[Stage] = []
        copy.deepcopy(self, shared).plan(signature, lambda *stage: stages.append(Stage(*stage)))
        return stages

    def _passes(
        self, channel: int | None, resumed: frozenset[str]
    ) -> list[tuple[str, Callable[[Graph], Graph]]]:
        # A debugger must see the tensors that would have been merged or folded away.
        optimize = self._options.optimize and channel is None
        passes: list[tuple[str, Callable[[Graph], Graph], bool]] = [
            ("inline", inline_functions, True),
            ("resources", rewrite_resources, True),
            ("bind", bind_variables, True),
            ("nest", nest_loops, True),
            ("reads", order_variables, True),
            ("cse", merge_common, optimize),
            ("fold", partial(fold_constants, evaluate=self._evaluate), optimize),
            ("place", self._placer.place, True),
            ("checkpoints", guard_checkpoints, True),
            ("hoist", hoist_reads, optimize),
            ("rows", deduplicate_rows, optimize),
            ("resume", partial(resume_state, initializers=resumed), bool(resumed)),
        ]
        if channel is not None:
            passes.append(("watch", partial(mark_watched, channel=channel, built=self.nodes), True))
        return [(name, rewrite) for name, rewrite, wanted in passes if wanted]


def _check_is_public(node: Node, in_function: bool = False) -> None:
    if (node.op.startswith("_") and not (in_function and node.op == "_Arg")) or node.after:
        raise InvalidArgumentError.at(
            node,
            "only the back end may make such a node",
            "send the graph as it was built, not one of its partitions",
        )
    for body in node.bodies.values():
        for each in body:
            _check_is_public(each, in_function=True)


def _debug(stage: str, graph: Graph) -> None:
    if settings.debugging("passes"):
        settings.dump(f"after {stage}", format_graph(graph))
    if settings.debugging("verify"):
        try:
            _verify(graph)
        except OpError as error:
            raise InternalError.of(f"the graph is broken after {stage}: {error}") from error


def _verify(graph: Graph) -> None:
    checked_nodes(list(graph))
    seen: set[str] = set()
    for node in graph:
        if not seen.issuperset(forward_predecessors(graph.nodes, node)):
            raise InternalError.at(node, "it comes before one of its inputs")
        seen.add(node.name)
        for body in node.bodies.values():
            _verify(body)
    if not seen.issuperset([*graph.targets, *(ref.node for ref in graph.results)]):
        raise InternalError.of("a result or target is missing")
