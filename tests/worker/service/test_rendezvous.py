import itertools

import pytest

from tfmini_core import errors
from tfmini_core.system.cancellation import Cancellation
from tfmini_worker.service.rendezvous import Rendezvous


@pytest.mark.parametrize("order", [*itertools.permutations(["open", "send", "ask"])], ids="-".join)
def test_a_value_meets_its_receiver_in_any_order_of_events(order):
    rendezvous, step = Rendezvous(), Cancellation()
    events = {
        "open": lambda: rendezvous.open(1, step),
        "send": lambda: rendezvous.send(1, "k", [7], Cancellation()),
        "ask": lambda: rendezvous.receive(1, "k", Cancellation()),
    }
    results = {name: events[name]() for name in order}
    assert results["ask"].result(0) == [7]
    assert results["send"] is None or results["send"].done()
    rendezvous.close(1, step)
    assert not len(rendezvous)


@pytest.mark.parametrize("values", [[7], None], ids=["send", "ask"])
@pytest.mark.parametrize(
    "order", [*itertools.permutations(["come", "cancel", "run"])], ids="-".join
)
def test_a_failed_step_leaves_nothing_in_any_order_of_events(order, values):
    rendezvous, step, call = Rendezvous(), Cancellation(), Cancellation()
    events = {
        "come": lambda: (
            rendezvous.send(1, "k", values, call) if values else rendezvous.receive(1, "k", call)
        ),
        "cancel": lambda: call.cancel(errors.CancelledError.of("failed elsewhere")),
        "run": lambda: (rendezvous.open(1, step), rendezvous.close(1, step)),
    }
    for name in order:
        events[name]()
    assert not len(rendezvous)


def test_a_repeated_step_or_key_is_refused():
    rendezvous, step = Rendezvous(), Cancellation()
    rendezvous.open(1, step)
    rendezvous.send(1, "k", [7], Cancellation())
    with pytest.raises(errors.AbortedError, match="already running"):
        rendezvous.open(1, step)
    with pytest.raises(errors.InvalidArgumentError, match="sent twice"):
        rendezvous.send(1, "k", [8], Cancellation())
    assert rendezvous.receive(1, "k", step).result(0) == [7]


def test_cancelling_a_step_closes_it():
    rendezvous, step = Rendezvous(), Cancellation()
    rendezvous.open(1, step)
    step.cancel(errors.CancelledError.of("interrupted"))
    assert not len(rendezvous)


def test_the_end_of_a_refused_repeat_leaves_the_running_step_its_values():
    rendezvous, step, repeat = Rendezvous(), Cancellation(), Cancellation()
    rendezvous.open(1, step)
    rendezvous.send(1, "k", [7], step)
    with pytest.raises(errors.AbortedError):
        rendezvous.open(1, repeat)
    rendezvous.close(1, repeat)
    assert rendezvous.receive(1, "k", step).result(0) == [7]
