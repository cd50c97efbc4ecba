"""Prints tfmini's speed as a multiple of TensorFlow's best setting, measured turn by turn.

    python compare.py --tensorflow-python ENV/bin/python mlp cnn wide_deep:ps transfer:remote
    python compare.py --quick-start sentences resnet_inference
    python compare.py --baseline ../../last-release --settings "" mlp bert_block

Every round starts a new process for each side, and every figure is a median over the rounds.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import changing
import measure

SETTINGS = {
    "eigen": ({"TF_ENABLE_ONEDNN_OPTS": "0"}, []),
    "onednn": ({"TF_ENABLE_ONEDNN_OPTS": "1"}, []),
    "xla": ({"TF_ENABLE_ONEDNN_OPTS": "0"}, ["--xla"]),
}
COMPILE_AT_ONCE = {"TFMINI_JIT": "1"}
LOSS_TOLERANCE = 2e-3
QUICK_START_STEPS = 200
HOPELESS = 1.4  # a setting of TensorFlow that is this much slower than its best is not run again
# oneDNN generates code for each new size of image, which makes its steps 60 times as slow.
NOT_WITH_ONEDNN = {"images"}
SOURCE_FOLDERS = (".", "core", "master", "worker", "ps", "tools")


@dataclass(frozen=True)
class Figures:
    """One side's medians. `seconds` is a step's, or a whole quick start's."""

    side: str
    seconds: float
    peak_mb: int
    loss: float

    def __str__(self):
        return f"{self.side} {duration(self.seconds)}, {self.peak_mb} MB"


@dataclass(frozen=True)
class Comparison:
    ours: Figures
    tensorflow: Figures | None
    baseline: Figures | None
    same_loss: bool

    def speed(self, other):
        return other.seconds / self.ours.seconds

    @property
    def others(self):
        return [side for side in (self.tensorflow, self.baseline) if side]


def duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


def run(command, env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\nfailed: {' '.join(command[2:])}")
    return json.loads(done.stdout.splitlines()[-1])


def list_sides(case, args, env):
    """Each side's command and environment, by its name."""
    workload, _, mode = case.partition(":")
    options = [workload, "--mode", mode or "local", "--seconds", str(args.seconds)]
    if args.quick_start:
        options += ["--first", str(1 if workload == "resnet_inference" else QUICK_START_STEPS)]
    ours = [sys.executable, measure.__file__, "tfmini", *options]
    theirs = [args.tensorflow_python, measure.__file__, "tensorflow", *options]
    has_fixed_shapes = workload not in changing.WORKLOADS

    sides = {"tfmini": (ours, env)}
    for name in filter(None, args.settings.split(",")):
        variables, flags = SETTINGS[name]
        if name == "onednn" and workload in NOT_WITH_ONEDNN:
            continue
        if has_fixed_shapes or name != "xla":  # XLA would compile again in every step
            sides[name] = ([*theirs, *flags], variables)
    if args.baseline:
        path = os.pathsep.join(str(args.baseline / folder) for folder in SOURCE_FOLDERS)
        sides["baseline"] = (ours, env | {"PYTHONPATH": path})
        if has_fixed_shapes and not args.quick_start:  # the warm-up may end before it compiles
            sides["baseline, compiled"] = (ours, env | {"PYTHONPATH": path} | COMPILE_AT_ONCE)
    return sides


def take_turns(sides, args):
    """Each side has a cache of its own, which a quick start finds empty in every round."""
    results = {name: [] for name in sides}
    with tempfile.TemporaryDirectory() as root:
        caches = {name: tempfile.mkdtemp(dir=root) for name in sides}
        for _ in range(args.rounds):
            for name, (command, env) in sides.items():
                cache = tempfile.mkdtemp(dir=root) if args.quick_start else caches[name]
                results[name].append(run(command, env | {"TFMINI_CACHE_DIR": cache}))
            sides = without_hopeless_settings(sides, results)
    return results


def without_hopeless_settings(sides, results):
    times = {name: summarize(name, results[name]).seconds for name in sides if name in SETTINGS}
    limit = HOPELESS * min(times.values(), default=0)
    return {name: side for name, side in sides.items() if times.get(name, 0) <= limit}


def summarize(name, rounds):
    seconds = statistics.median(each.get("total_s") or each["step_s"] for each in rounds)
    peak = statistics.median_high(each["peak_mb"] for each in rounds)
    return Figures(name, seconds, peak, rounds[0]["loss"])


def fastest(sides):
    return min(sides, key=lambda side: side.seconds, default=None)


def compare(case, args, env=None):
    """Prints one line, and returns the figures in it. `env` is for tfmini's sides."""
    sides = list_sides(case, args, env or {})
    results = take_turns(sides, args)
    ours, *others = (summarize(name, rounds) for name, rounds in results.items())
    tensorflow = fastest(side for side in others if side.side in SETTINGS)
    baselines = [side for side in others if side.side not in SETTINGS]
    baseline = fastest(baselines)
    if baseline:  # whose long runs pass through both states, and so reach the higher peak
        baseline = replace(baseline, peak_mb=max(side.peak_mb for side in baselines))

    losses = [each["loss"] for each in results["tfmini"]]
    if not args.quick_start:
        # The loss is taken early, maybe before anything is compiled, so take it that way as well.
        command, env = sides["tfmini"]
        first = ["--first", str(measure.CHECKED_STEPS)]
        losses.append(run([*command, *first], env | COMPILE_AT_ONCE)["loss"])
    expected = (tensorflow or baseline or ours).loss
    wrong = [loss for loss in losses if not math.isclose(loss, expected, rel_tol=LOSS_TOLERANCE)]

    result = Comparison(ours, tensorflow, baseline, same_loss=not wrong)
    parts = [f"{case:18} {ours}", *(f"{result.speed(side):.2f}x {side}" for side in result.others)]
    if wrong:
        parts.append(f"LOSS DIFFERS: {wrong[0]:.6f} against {expected:.6f}")
    print("; ".join(parts), flush=True)
    return result


def checkout(text):
    path = Path(text).resolve()
    if not (path / "tfmini" / "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{path} is not a checkout of tfmini")
    return path


def make_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tensorflow-python", default=sys.executable)
    parser.add_argument("--settings", default=",".join(SETTINGS), help="TensorFlow's, if any")
    parser.add_argument("--baseline", type=checkout, help="another checkout of tfmini to time")
    parser.add_argument(
        "--quick-start",
        action="store_true",
        help=f"time building the graph and the first {QUICK_START_STEPS} steps (one of\n"
        "resnet_inference), with an empty cache, in place of a steady step",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    return parser


def main():
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="+", metavar="WORKLOAD[:MODE]")
    parser.add_argument("--at-least", type=float, default=0, help="exit 1 below this speed")
    args = parser.parse_args()
    results = [compare(case, args) for case in args.cases]
    fast = all(each.speed(side) >= args.at_least for each in results for side in each.others)
    sys.exit(0 if fast and all(each.same_loss for each in results) else 1)


if __name__ == "__main__":
    main()
