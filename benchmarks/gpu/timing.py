"""What the three timed frameworks share: where they start from, and how a step is timed."""

import itertools
import os
import statistics
import time

import numpy as np
from real_size import RESNET_STAGES

IS_SIMULATED = os.environ.get("TFMINI_GPU") == "simulate"
CHECKED_STEPS = 5  # the last sees the first batch again, so its loss shows what was learnt
FEWEST_TIMED_STEPS = 5


def resnet_stages(small):
    """The inner width of each, and its number of blocks."""
    return [(8, 2), (16, 1)] if small else RESNET_STAGES


def save_start(path, weights, batches):
    """The trainable weights and each batch's arrays, both in the order that the graph made them."""
    inputs = [np.stack(arrays) for arrays in zip(*batches)]
    np.savez(path, *weights, *inputs, weight_count=len(weights))


def load_start(path):
    with np.load(path) as stored:
        arrays = [stored[f"arr_{index}"] for index in range(len(stored) - 1)]
        count = int(stored["weight_count"])
    return arrays[:count], list(zip(*arrays[count:]))


def time_steps(step, batches, small):
    """`step` takes a batch of NumPy arrays, trains on it, and returns the loss as a float."""

    def timed(batch):
        start = time.perf_counter()
        loss = step(batch)
        return time.perf_counter() - start, loss

    def times_within(seconds, fewest):
        times, end = [], time.perf_counter() + seconds
        while len(times) < fewest or time.perf_counter() < end:
            times.append(next(steps)[0])
        return times

    steps, seconds = map(timed, itertools.cycle(batches)), 0.2 if small else 2
    first_times, losses = zip(*itertools.islice(steps, CHECKED_STEPS))
    times_within(seconds / 2, 0)
    median = statistics.median(times_within(seconds, FEWEST_TIMED_STEPS))
    return {"step_s": median, "first_s": first_times[0], "losses": losses}
