"""An Explanation in words, for a terminal and for the top of its page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from tfmini_core import shapes
from tfmini_core.graph.devices import is_gpu, short_site_name, task_of
from tfmini_core.graph.printing import format_graph
from tfmini_tools.pages import units
from tfmini_tools.plans.changes import Pass, flattened

if TYPE_CHECKING:
    from tfmini_tools.plans.explanation import Explanation, Transfer

_MAX_CHANGES = 3
_MAX_TRANSFERS = 20
_MAX_REASONS = 10

COMPUTES_NOTHING = frozenset({"Const", "_Arg", "_Send", "_Recv", "VariableV2", "NoOp"})


def headline(plan: Explanation) -> str:
    built, run = len(plan.passes[0].before), len(plan.passes[-1].after)
    opening = f"A graph of {units.count(built, 'node')} becomes a step of {run:,}"
    places = units.count(len(plan.parts), "task")
    if gpus := sum(map(is_gpu, plan.sites)):
        cpus = len(plan.sites) - gpus
        devices = f"{units.count(cpus, 'CPU')} and " * bool(cpus) + units.count(gpus, "GPU")
        places = f"{devices} of {places}" if len(plan.parts) > 1 else devices
    if not plan.transfers:
        return f"{opening}, on {places}."
    sizes = [each.size for each in plan.transfers]
    is_exact = None not in sizes and not any(each.in_loop for each in plan.transfers)
    amount = f"{'' if is_exact else 'at least '}{units.size(sum(filter(None, sizes)))}"
    messages = units.count(len({each.message for each in plan.transfers}), "message")
    return f"{opening}, on {places} that exchange {amount} in {messages}."


def request(plan: Explanation) -> str:
    signature = plan.signature
    wanted = _some([*map(str, signature.fetches), *signature.targets], 6)
    fed = _some([str(ref) for ref in signature.feeds], 6)
    return f"Runs {wanted or 'nothing'}" + (f", given {fed}" if fed else "")


def coverage_source(plan: Explanation) -> str:
    """Says whether the compiled share was measured."""
    if plan.coverage.measure == "time":
        return "That is from the traced step."
    advice = "For the share of the time, give tf.explain the run_metadata of a traced step."
    if untraced := sum(not region.is_traced for region in plan.regions):
        return (
            f"The inputs of {units.count(untraced, 'region')} are not known well enough to be "
            f"sure. {advice}"
        )
    return advice


def transfer_row(transfer: Transfer) -> list[str]:
    is_control = transfer.tensor.startswith("^")
    return [
        transfer.tensor,
        f"{short_site_name(transfer.sender)} → {short_site_name(transfer.receiver)}",
        "control" if is_control else f"{transfer.dtype.name} {shapes.show(transfer.shape)}",
        transfer.size_text,
        str(transfer.message),
    ]


def regions_on(plan: Explanation, site: str) -> list[tuple[str, ...]]:
    """The nodes of each compiled region of a task's CPU, or of one GPU."""
    nodes = flattened(plan.sites[site])
    regions = (region.nodes for region in plan.regions if region.task == task_of(site))
    return [own for names in regions if (own := tuple(name for name in names if name in nodes))]


def part_rows(plan: Explanation, site: str) -> list[list[str]]:
    """How the nodes of a task's CPU, or of one GPU, run: the way, how many, and of what types."""
    nodes, task = flattened(plan.sites[site]), task_of(site)
    groups = {f"compiled region {i}": names for i, names in enumerate(regions_on(plan, site), 1)}
    groups["NumPy"] = tuple(
        name
        for name, n in nodes.items()
        if name in plan.reasons[task] and n.op not in COMPUTES_NOTHING
    )
    return [
        [place, units.count(len(names), "node"), _commonest(nodes[name].op for name in names)]
        for place, names in groups.items()
        if names
    ]


def describe(plan: Explanation, full: bool) -> str:
    lines = [headline(plan), f"{request(plan)}.", "", plan.coverage.headline()]
    lines += plan.coverage.lines() if full else plan.coverage.lines(_MAX_REASONS, _MAX_CHANGES)
    lines += [coverage_source(plan), "", "Passes"]
    for each in plan.passes:
        if each.did_anything or full:
            lines += _pass_lines(each, full)
    for site, part in plan.sites.items():
        lines += ["", f"Part of {site}: {units.count(len(flattened(part)), 'node')}"]
        lines += _aligned(part_rows(plan, site))
        lines += ["", format_graph(part, "    ")] if full else []
    if plan.transfers:
        largest = sorted(plan.transfers, key=lambda each: -(each.size or 0))
        rows = [transfer_row(each) for each in largest[: None if full else _MAX_TRANSFERS]]
        lines += [
            "",
            "Transfers",
            *_aligned([["tensor", "route", "type", "size", "message"], *rows]),
        ]
        lines += [f"  and {len(largest) - len(rows):,} more"] * (len(largest) > len(rows))
    return "\n".join(lines)


def _pass_lines(each: Pass, full: bool) -> Iterator[str]:
    counts = f"{len(each.before):,} → {len(each.after):,}"
    yield f"  {each.name:<7} {counts:<15} {each.purpose}"
    if each.name == "place" and not full:
        return
    for mark, notes in (("-", each.removed), ("~", each.changed), ("+", each.added)):
        names = list(notes)[: None if full else _MAX_CHANGES]
        for name in names:
            node = each.after.get(name) or each.before[name]
            yield f"      {mark} {name} ({node.op})" + ("" if mark == "+" else f": {notes[name]}")
        if len(names) < len(notes):
            yield f"      {mark} and {len(notes) - len(names):,} more"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _commonest(ops: Iterable[str]) -> str:
    counted = Counter(ops).most_common()
    return _some([f"{count} {op}" if count > 1 else op for op, count in counted], 5)


def _some(items: Sequence[str], most: int) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
