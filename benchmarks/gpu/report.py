"""The table of speeds, and whether the frameworks computed the same thing."""

import math
from typing import NotRequired, TypedDict


class Figures(TypedDict):
    """One model's, in one framework."""

    step_s: float
    first_s: float
    losses: list[float]
    batch: NotRequired[int]  # tfmini gives it
    version: NotRequired[str]  # the others do


Sides = dict[str, Figures | None]  # by framework
Results = dict[str, Sides]  # by model

NOT_A_GPU = "A REHEARSAL on XLA's CPU devices (TFMINI_GPU=simulate): no figure here is a GPU's."
TARGETS = {"JAX": 0.9, "PyTorch": 1.0}  # tfmini's speed, as a multiple of theirs
# The first loss differs by rounding alone. Training then amplifies that.
FIRST_LOSS_TOLERANCE = 1e-4
LOSS_TOLERANCE = 5e-3


def progress(figures: Figures) -> str:
    losses = " ".join(f"{loss:.5f}" for loss in figures["losses"])
    return f"{_duration(figures['step_s'])}; first step {figures['first_s']:.1f} s; losses {losses}"


def same_losses(ours: Figures, theirs: Figures) -> bool:
    pairs = zip(ours["losses"], theirs["losses"], strict=True)
    return all(
        math.isclose(*pair, rel_tol=LOSS_TOLERANCE if step else FIRST_LOSS_TOLERANCE)
        for step, pair in enumerate(pairs)
    )


def faults(results: Results) -> list[str]:
    found = []
    for model, sides in results.items():
        for framework, figures in sides.items():
            if figures is None:
                found.append(f"time/{model} in {framework} (no result)")
            elif sides["tfmini"] and not same_losses(sides["tfmini"], figures):
                found.append(f"time/{model} in {framework} (the loss differs)")
    return found


def table(results: Results, is_simulated: bool) -> str:
    rows = [_row(model, sides, is_simulated) for model, sides in results.items()]
    alignments = ["---"] + ["---:"] * (len(rows[0]) - 1)
    lines = [rows[0].keys(), alignments, *(row.values() for row in rows)]
    versions = {
        f"{framework} {figures['version']}": None
        for sides in results.values()
        for framework, figures in sides.items()
        if figures and framework in TARGETS
    }
    caption = "The median training step, with its feed and its fetch, in full float32."
    heading = [caption, ", ".join(versions), ""]
    return "\n".join(heading + [f"| {' | '.join(cells)} |" for cells in lines])


def _row(model: str, sides: Sides, is_simulated: bool) -> dict[str, str]:
    ours = sides["tfmini"]
    cells = {"Model": f"`{model}`", "Batch": str(ours["batch"]) if ours else "-"}
    cells |= {name: _duration(side["step_s"]) if side else "-" for name, side in sides.items()}
    for framework, target in TARGETS.items():
        if framework in sides:
            heading = f"Speed against {framework} (target {target:g}x)"
            cells[heading] = _speed(ours, sides[framework], target, is_simulated)
    return cells


def _speed(ours: Figures | None, theirs: Figures | None, target: float, is_simulated: bool) -> str:
    if not (ours and theirs):
        return "-"
    if not same_losses(ours, theirs):
        return "LOSS DIFFERS"
    speed = theirs["step_s"] / ours["step_s"]
    verdict = "not a GPU's" if is_simulated else "met" if speed >= target else "MISSED"
    return f"{speed:.2f}x, {verdict}"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"
