"""Injects seeded faults into training jobs, and checks that every promise about failure holds.

    python -m benchmarks.chaos [--faults 200] [--seed 0] [--mode sync]

The seed fixes the faults, their victims and their lengths. Where in a step each lands is up to the
machine. `invariants.py` has the checks. After a failure, the logs and checkpoints are kept.
"""

from __future__ import annotations

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from benchmarks.chaos.invariants import MODES
from benchmarks.chaos.job import CHIEF, InvariantViolation, Job

LONG_FREEZE_SECONDS = 11  # the other tasks take one that is silent for this long to be dead
OVERLAP = 0.25  # the share of faults after which the next comes in the middle of the recovery


def kill(job: Job, rng: random.Random) -> str:
    victim = rng.choice(job.tasks)
    job.kill(victim)
    job.check()
    job.start(victim)
    return f"SIGKILL of a {victim[0]}"


def kill_in_save(job: Job, rng: random.Random) -> str:
    victim = rng.choice([CHIEF, *(task for task in job.tasks if task[0] == "ps")])
    shortest = min(event["time"] - event["stamp"] for event in job.events("saved"))
    now = time.monotonic()
    saving = job.wait_for("a save", lambda: job.events("saving", now), pause=0.002)[-1]["time"]
    time.sleep(max(saving + rng.random() * shortest - time.monotonic(), 0))
    killed_at = time.monotonic()
    job.kill(victim)
    job.check()
    missed = any(event["time"] < killed_at for event in job.events("saved", saving))
    job.start(victim)
    return "SIGKILL just after a save" if missed else "SIGKILL in mid-save"


def pause(job: Job, rng: random.Random) -> str:
    with job.frozen(rng.choice(job.tasks)):
        time.sleep(rng.uniform(0.1, 0.6))
    return "SIGSTOP, brief"


def freeze(job: Job, rng: random.Random) -> str:
    with job.frozen(rng.choice(job.tasks)):
        time.sleep(LONG_FREEZE_SECONDS)
    return f"SIGSTOP for {LONG_FREEZE_SECONDS} s"


def freeze_through_restore(job: Job, rng: random.Random) -> str:
    """The worker resumes in the middle of a step that the restore has made stale."""
    sleeper, victim = ("worker", job.mode.workers - 1), ("ps", rng.randrange(2))
    with job.frozen(sleeper):
        now = time.monotonic()
        job.kill(victim)
        job.start(victim)
        if rng.random() < 0.5:
            job.kill(CHIEF)
            job.start(CHIEF)
        job.wait_for("a restore", lambda: job.events("restored", now))
    return "SIGSTOP of a worker through a restore"


def drop(job: Job, rng: random.Random) -> str:
    job.command(rng.choice(job.tasks), "drop")
    return "dropped connections"


FAULTS: dict[Callable[[Job, random.Random], str], int] = {
    kill: 10,
    kill_in_save: 6,
    drop: 10,
    pause: 4,
    freeze_through_restore: 2,
    freeze: 1,
}


def inject_faults(
    mode: str, count: int, seed: int, folder: Path, done: Callable[[str], object]
) -> str:
    rng = random.Random(f"{seed} {mode}")
    deck: list[Callable[[Job, random.Random], str]] = []
    with Job(mode, folder) as job:
        job.wait_for_training()
        job.wait_for("a checkpoint", lambda: job.events("saved"))
        for _ in range(count):
            deck = deck or rng.sample(
                list(FAULTS), counts=list(FAULTS.values()), k=sum(FAULTS.values())
            )
            done(deck.pop()(job, rng))
            if rng.random() >= OVERLAP:
                job.wait_for_training()
                job.check()
            time.sleep(rng.uniform(0, 0.3))
        job.wait_for_training()
        job.finish()
        steps, saves, restores = (len(job.events(k)) for k in ("step", "saved", "restored"))
    return f"{mode}: {count} faults, {steps} steps, {saves} checkpoints, {restores - 1} restores"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=200, help="in all, shared among the modes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mode", action="append", choices=list(MODES), help="by default, each")
    options = parser.parse_args()
    modes = list(dict.fromkeys(options.mode or MODES))
    folder, began = Path(tempfile.mkdtemp(prefix="tfmini-chaos-")), time.monotonic()
    injected: Counter[str] = Counter()
    with tqdm(total=options.faults, unit="fault", mininterval=1) as progress:

        def done(fault: str) -> None:
            injected[fault] += 1
            progress.set_postfix_str(fault, refresh=False)
            progress.update()

        for position, mode in enumerate(modes):
            progress.set_description(mode)
            count = len(range(position, options.faults, len(modes)))
            try:
                progress.write(inject_faults(mode, count, options.seed, folder / mode, done))
            except InvariantViolation as error:
                progress.write(
                    f"FAILED after {injected.total()} faults: {error}\nSee {folder / mode}"
                )
                return 1
    shutil.rmtree(folder)
    for fault, count in injected.most_common():
        print(f"{count:5} {fault}")
    seconds = time.monotonic() - began
    print(f"Passed: {injected.total()} faults in {seconds:.0f} s, seed {options.seed}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
