"""Prints tfmini's speed as a multiple of TensorFlow's best setting, measured turn by turn.

    python compare.py --tensorflow-python ENV/bin/python mlp cnn wide_deep:ps transfer:remote

Each side keeps its best round: on a shared machine, noise only ever adds time.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path

SETTINGS = {
    "eigen": ({"TF_ENABLE_ONEDNN_OPTS": "0"}, []),
    "onednn": ({"TF_ENABLE_ONEDNN_OPTS": "1"}, []),
    "xla": ({"TF_ENABLE_ONEDNN_OPTS": "0"}, ["--xla"]),
}
LOSS_TOLERANCE = 2e-3


def measure(command, env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\nfailed: {' '.join(command[2:])}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(case, args, env=None):
    """Prints one line, and returns the figures in it. `env` is for tfmini's side."""
    env = env or {}
    workload, _, mode = case.partition(":")
    common = [workload, "--mode", mode or "local", "--seconds", str(args.seconds)]
    sides = {"tfmini": ([sys.executable, args.script, "tfmini", *common], env)}
    for name in args.settings.split(","):
        variables, flags = SETTINGS[name]
        sides[name] = (
            [args.tensorflow_python, args.script, "tensorflow", *common, *flags],
            variables,
        )
    rounds = [{name: measure(*side) for name, side in sides.items()} for _ in range(args.rounds)]
    best = {name: min((r[name] for r in rounds), key=lambda r: r["step_s"]) for name in sides}
    ours = best.pop("tfmini")
    setting, theirs = min(best.items(), key=lambda item: item[1]["step_s"])
    # The loss is taken early, maybe before the plan turns hot, so take it on compiled code as well.
    compiled = measure([*sides["tfmini"][0], "--seconds", "0.1"], env | {"TFMINI_JIT": "1"})
    loss = max(
        ours["loss"], compiled["loss"], key=lambda x: (math.isnan(x), abs(x - theirs["loss"]))
    )
    same = math.isclose(loss, theirs["loss"], rel_tol=LOSS_TOLERANCE)
    ratio = theirs["step_s"] / ours["step_s"]
    print(
        f"{case:18} {ratio:6.2f}x  tfmini {ours['step_s'] * 1e3:.3f} ms, {ours['peak_mb']} MB;"
        f" TensorFlow ({setting}) {theirs['step_s'] * 1e3:.3f} ms, {theirs['peak_mb']} MB"
        + ("" if same else f"; LOSS DIFFERS: {loss:.6f} against {theirs['loss']:.6f}"),
        flush=True,
    )
    return {"ratio": ratio, "same_loss": same, "ours": ours, "theirs": theirs, "setting": setting}


def make_parser():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tensorflow-python", default=sys.executable)
    parser.add_argument("--settings", default=",".join(SETTINGS))
    parser.add_argument("--script", default=str(Path(__file__).with_name("more_workloads.py")))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    return parser


def main():
    parser = make_parser()
    parser.add_argument("cases", nargs="+", metavar="WORKLOAD[:MODE]")
    parser.add_argument("--at-least", type=float, default=0, help="exit 1 below this ratio")
    args = parser.parse_args()
    results = [compare(case, args) for case in args.cases]
    sys.exit(0 if all(r["same_loss"] and r["ratio"] >= args.at_least for r in results) else 1)


if __name__ == "__main__":
    main()
