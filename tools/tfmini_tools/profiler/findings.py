"""A profile in words: how much was compiled, and the biggest cost."""

from __future__ import annotations

from collections import defaultdict

from tfmini_tools.pages import units
from tfmini_tools.profiler.analysis import Profile, SegmentGroup
from tfmini_tools.profiler.critical_path import Activity

_MAX_REASONS = 4
_MAX_NODES = 2


def step_name(profile: Profile) -> str:
    signature = profile.kind.signature
    first, *rest = [*signature.targets, *map(str, signature.fetches)]
    return f"{first} and {len(rest)} more" if rest else first


def node_name(group: SegmentGroup) -> str:
    """A Send or a Recv goes by the name of what it carries."""
    return group.name.partition("/_edge_")[0]


def biggest_cost(profile: Profile) -> str:
    """Only time on the critical path counts, since saving any other would not shorten a step."""
    by_cause: defaultdict[tuple[Activity, str], list[SegmentGroup]] = defaultdict(list)
    for group in profile.path:
        is_shared = group.activity in (Activity.TRANSFER, Activity.OVERHEAD)
        by_cause[group.activity, "" if is_shared else group.op].append(group)

    def time_of(members: list[SegmentGroup]) -> float:
        return sum(profile.path[each] for each in members)

    members = max(by_cause.values(), key=time_of, default=[])
    share = time_of(members) / max(profile.duration, 1)
    kind = profile.kind
    between = kind.between / max(kind.count - 1, 1)
    if not members or between > share * kind.usual_time:
        return (
            "The biggest cost is the script's own Python between steps: "
            f"{units.duration(between)}, against {units.duration(kind.usual_time)} for the step."
        )
    top = max(members, key=profile.path.__getitem__)
    is_spread = len({span.device for span in profile.typical.spans}) > 1
    route = top.task.replace("→", "to")
    place = f" {'on' if route == top.task else 'from'} {route}" if is_spread else ""
    cause = {
        Activity.COMPUTE: top.op,
        Activity.WAIT: f"waiting in {top.op}",
        Activity.TRANSFER: f"moving tensors between {'devices' if 'GPU' in route else 'tasks'}",
        Activity.OVERHEAD: "tfmini's own work before and between ops",
    }[top.activity]
    line = f" ({top.origin})" if top.origin else ""
    culprit = f", led by '{node_name(top)}'{line}{place}" if top.name else ""
    return f"The biggest cost is {cause}: {share:.0%} of each step{culprit}."


def context(profile: Profile) -> str:
    kind = profile.kind
    return (
        f"{step_name(profile)} ran {units.count(kind.count, 'time')}, usually in "
        f"{units.duration(kind.usual_time)}. The figures are "
        f"from {units.count(len(profile.samples), 'traced step')}, "
        f"which averaged {units.duration(profile.duration)}."
    )


def summary(profile: Profile) -> str:
    """For a terminal."""
    coverage = profile.coverage
    why = coverage.lines(_MAX_REASONS, _MAX_NODES)
    return "\n".join([coverage.headline(), *why, biggest_cost(profile), context(profile)])
