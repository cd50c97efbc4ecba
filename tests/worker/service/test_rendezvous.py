"""The shell, with real futures and cancellations. test_rendezvous_state.py has the races."""

import gc
import itertools
import weakref

import numpy as np
import pytest

from tfmini_core import errors
from tfmini_core.system.cancellation import Cancellation
from tfmini_worker.service.rendezvous import Rendezvous

CAUSE = errors.CancelledError.of("failed elsewhere")


def test_a_part_is_drained_when_its_receiver_has_the_values():
    rendezvous, part = Rendezvous(), Cancellation()
    rendezvous.start(1, part)
    assert rendezvous.send(1, "k", [7], part, "task")
    drained = rendezvous.drain(1, "task")
    assert not drained.done()
    assert rendezvous.receive(1, "k", Cancellation()).result(0) == [7]
    assert drained.done()


@pytest.mark.parametrize("values", [[7], None], ids=["send", "ask"])
@pytest.mark.parametrize(
    "order", [*itertools.permutations(["come", "cancel", "run"])], ids="-".join
)
def test_a_failed_step_leaves_nothing_in_any_order_of_events(order, values):
    rendezvous, part, call = Rendezvous(), Cancellation(), Cancellation()
    events = {
        "come": lambda: (
            rendezvous.send(1, "k", values, call) if values else rendezvous.receive(1, "k", call)
        ),
        "cancel": lambda: call.cancel(CAUSE),
        "run": lambda: (rendezvous.start(1, part), rendezvous.finish(1, part)),
    }
    for name in order:
        events[name]()
    assert not len(rendezvous)


def test_cancelling_a_part_finishes_it_and_answers_its_receivers():
    rendezvous, part = Rendezvous(), Cancellation()
    rendezvous.start(1, part)
    received = rendezvous.receive(1, "k", Cancellation())
    part.cancel(CAUSE)
    assert received.exception(0).message == CAUSE.message
    assert not len(rendezvous)


def test_a_clean_up_cancels_a_retained_part():
    rendezvous, part = Rendezvous(), Cancellation()
    rendezvous.start(1, part, is_retained=True)
    rendezvous.clean_up(1)
    assert isinstance(part.error, errors.AbortedError)


@pytest.mark.parametrize("first", ["send", "ask"])
def test_a_call_that_lives_on_does_not_hold_the_values(first):
    rendezvous, call, value = Rendezvous(), Cancellation(), np.zeros(1)
    freed = weakref.finalize(value, lambda: None)
    gc.disable()
    try:
        if first == "ask":
            rendezvous.receive(1, "k", call)
        rendezvous.send(1, "k", [value], call)
        if first == "send":
            rendezvous.receive(1, "k", call)
        del value
        assert not freed.alive
    finally:
        gc.enable()
