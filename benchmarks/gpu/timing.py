"""What the three timed frameworks share: where they start from, and how a step is timed."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from benchmarks.gpu.report import Figures
from benchmarks.speed.models.builder import (
    Array,
)
from benchmarks.speed.models.real_size import RESNET_STAGES

Batch = TypeVar("Batch")

IS_SIMULATED = os.environ.get("TFMINI_GPU") == "simulate"
CHECKED_STEPS = 5  # the last sees the first batch again, so its loss shows what was learnt
FEWEST_TIMED_STEPS = 5


def resnet_stages(small: bool) -> list[tuple[int, int]]:
    """The inner width of each, and its number of blocks."""
    return [(8, 2), (16, 1)] if small else RESNET_STAGES


def save_start(path: str, weights: list[Array], batches: list[list[Array]]) -> None:
    """The trainable weights and each batch's arrays, both in the order that the graph made them."""
    inputs = [np.stack(arrays) for arrays in zip(*batches)]
    np.savez(path, *weights, *inputs, weight_count=len(weights))


def load_start(path: str) -> tuple[list[Array], list[tuple[Array, ...]]]:
    with np.load(path) as stored:
        arrays = [stored[f"arr_{index}"] for index in range(len(stored) - 1)]
        count = int(stored["weight_count"])
    return arrays[:count], list(zip(*arrays[count:]))


def time_steps(step: Callable[[Batch], float], batches: Sequence[Batch], small: bool) -> Figures:
    """`step` takes a batch of NumPy arrays, trains on it, and returns the loss as a float."""

    def timed(batch: Batch) -> tuple[float, float]:
        start = time.perf_counter()
        loss = step(batch)
        return time.perf_counter() - start, loss

    def times_within(seconds: float, fewest: int) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < fewest or time.perf_counter() < end:
            times.append(next(steps)[0])
        return times

    steps, seconds = map(timed, itertools.cycle(batches)), 0.2 if small else 2
    first_times, losses = zip(*itertools.islice(steps, CHECKED_STEPS))
    times_within(seconds / 2, 0)
    median = statistics.median(times_within(seconds, FEWEST_TIMED_STEPS))
    return {"step_s": median, "first_s": first_times[0], "losses": list(losses)}
