"""Checks /gpu:0 against the CPU, and times it beside hand-written JAX and eager PyTorch.

    python -m benchmarks.gpu
    python -m benchmarks.gpu --only 'conv|checkpoint|time/cnn'
    TFMINI_GPU=simulate python -m benchmarks.gpu

It runs the sources of this checkout with the packages of this Python, and installs nothing. It
exits with 1 if a result is wrong or time ran out, and with 2 if it cannot start. A missed target
of speed is only reported.
"""

import argparse
import collections
import contextlib
import importlib.util
import os
import re
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

from benchmarks.gpu import report
from benchmarks.gpu.workers import Failed, OutOfTime, Worker

# What a local session and a checkpoint import, by module. The rest of tfmini's dependencies serve
# clusters and the command line.
PACKAGES = {
    "numpy": "numpy",
    "google.protobuf": "protobuf",
    "google_crc32c": "google-crc32c",
    "llvmlite": "llvmlite",
    "threadpoolctl": "threadpoolctl",
    "jax": "jax",
}
SECONDS = 465  # which leaves time to stop and report within eight minutes
SHARE_FOR_CHECKS = 0.5
SECONDS_FOR_A_CHECK = 120
GPU_BYTES_FOR_A_WORKER = 3 << 30  # its CUDA context, and the largest model that is checked


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package
        return False


def refuse(message: str) -> NoReturn:
    print(f"gpu-check: {message}", file=sys.stderr)
    sys.exit(2)


def require_packages() -> None:
    if missing := " ".join(name for module, name in PACKAGES.items() if not is_installed(module)):
        version = "{}.{}".format(*sys.version_info)
        refuse(
            f"{sys.executable} lacks {missing}.\n"
            'Run `pip install ".[gpu]"`, or name another Python: make gpu-check PYTHON=...\n'
            "With no network here, run this on a machine of the same kind that has one:\n"
            f"    pip install --target site --only-binary :all: --python-version {version} "
            + re.sub(r"\bjax\b", "'jax[cuda13]'", missing)
            + "\nand bring the folder: PYTHONPATH=site make gpu-check"
        )


def survey(small: bool, until: float) -> Any:
    """The card, and the names of the checks and of the timed models."""
    with contextlib.closing(Worker("checks")) as worker:
        try:
            return worker.call("survey", small, until=until)
        except Failed as error:
            refuse(f"{error}\nTo rehearse without a GPU: TFMINI_GPU=simulate make gpu-check")


def run_checks(names: list[str], worker_count: int, until: float) -> list[str]:
    """Returns the names of those that did not pass."""
    waiting, passed = collections.deque(names), set[str]()

    def work() -> None:
        with contextlib.closing(Worker("checks", TFMINI_THREADS="1")) as worker:
            while time.monotonic() < until:
                try:
                    name = waiting.popleft()
                except IndexError:
                    return
                start = time.monotonic()
                try:
                    note = worker.call("run", name, until=min(until, start + SECONDS_FOR_A_CHECK))
                    passed.add(name)
                    say(f"ok      {name:36}{time.monotonic() - start:5.1f} s  {note or ''}")
                except Failed as error:
                    say_failed(name, error)

    with ThreadPoolExecutor(worker_count) as pool:
        try:
            for future in [pool.submit(work) for _ in range(worker_count)]:
                future.result()
            if waiting:
                say(f"No time was left for {len(waiting)} checks.")
        finally:
            waiting.clear()  # after Ctrl-C
    return [name for name in names if name not in passed]


def open_timers(until: float) -> dict[str, Worker]:
    """A worker for each framework. tfmini's is first, as it stores what the others start from."""
    timers = {
        "tfmini": Worker("time_tfmini"),
        "JAX": Worker("time_jax", XLA_PYTHON_CLIENT_PREALLOCATE="false"),
    }
    if not is_installed("torch"):
        say("PyTorch is not installed, so its column is left out.")
        return timers
    torch = Worker("time_torch")
    try:
        torch.call("require_device", until=until)
    except Failed as error:
        say(f"PyTorch's column is left out: {error}")
        torch.close()
        return timers
    return timers | {"PyTorch": torch}


def run_timings(models: list[str], small: bool, until: float) -> report.Results:
    """For each model, each framework's figures, or None. Only one process works at a time."""
    timers = open_timers(until)
    results: report.Results = {model: dict.fromkeys(timers) for model in models}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        for timer in timers.values():
            stack.callback(timer.close)
        for model in models:
            start_file = os.path.join(folder, f"{model}.npz")
            for framework, timer in timers.items():
                name = f"time/{model} in {framework}"
                try:
                    figures = timer.call("measure", model, small, start_file, until=until)
                    results[model][framework] = figures
                    say(f"timed   {name:36}{report.progress(figures)}")
                except OutOfTime:
                    say(f"No time was left for {name}, or for what follows it.")
                    return results
                except Failed as error:
                    say_failed(name, error)
                if (
                    model == models[-1]
                ):  # the largest: the next framework needs the GPU's memory for it
                    timer.close()
    return results


def say(line: str) -> None:
    print(line.rstrip() + "\n", end="", flush=True)  # one write, as threads share the output


def say_failed(name: str, error: Failed) -> None:
    say(f"FAILED  {name}\n{textwrap.indent(str(error), ' ' * 8)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="of names")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="after which it stops")
    parser.add_argument("--full", action="store_true", help="every model at its size, if simulated")
    return parser.parse_args()


def main() -> None:
    args, start = parse_arguments(), time.monotonic()
    require_packages()
    os.environ.pop("TFMINI_TF32", None)  # every side multiplies in full float32
    is_simulated = os.environ.get("TFMINI_GPU") == "simulate"
    small, end = is_simulated and not args.full, start + args.seconds

    found = survey(small, end)
    checks = [name for name in found["checks"] if args.only.search(name)]
    models = [name for name in found["timed"] if args.only.search(f"time/{name}")]
    if not checks and not models:
        refuse(f"no name matches {args.only.pattern!r}; they begin with op/, model/, fault/, time/")
    card = report.NOT_A_GPU if is_simulated else found["card"]
    say(f"{card}\n")

    max_workers = found["cores"] if is_simulated else found["memory"] // GPU_BYTES_FOR_A_WORKER
    share = SHARE_FOR_CHECKS if models else 1
    failed = run_checks(
        checks, max(1, min(found["cores"], max_workers)), start + share * args.seconds
    )
    results = run_timings(models, small, end) if models else {}
    if results:
        say(f"\n{card}\n{report.table(results, is_simulated)}")
    faults = failed + report.faults(results)
    say(f"\n{len(checks) - len(failed)} of {len(checks)} checks passed.")
    verdict = f"FAILED: {', '.join(faults)}" if faults else "Passed"
    say(f"{verdict}, in {time.monotonic() - start:.0f} s.")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
