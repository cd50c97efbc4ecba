import itertools

import pytest

from tfmini_core import errors
from tfmini_core.cancellation import Cancellation
from tfmini_worker.rendezvous import Rendezvous


@pytest.mark.parametrize("moment", range(3))
def test_a_value_meets_its_receiver_whenever_it_is_sent(moment):
    step = Cancellation()
    rendezvous, results = Rendezvous(), {}
    events = [
        ("open", lambda: rendezvous.open(1, step)),
        ("got", lambda: rendezvous.receive(1, "k")),
    ]
    events.insert(moment, ("receipt", lambda: rendezvous.send(1, "k", [7], Cancellation())))
    for name, event in events:
        results[name] = event()
    assert results["got"].result(0) == [7]
    assert results["receipt"].done() if moment == 0 else results["receipt"] is None
    rendezvous.close(1, step)
    assert not len(rendezvous)


@pytest.mark.parametrize(
    "order", [*itertools.permutations(["send", "cancel", "run"])], ids="-".join
)
def test_a_failed_step_leaves_nothing_in_any_order_of_events(order):
    step = Cancellation()
    rendezvous, cancellation, receipts = Rendezvous(), Cancellation(), []
    events = {
        "send": lambda: receipts.append(rendezvous.send(1, "k", [7], cancellation)),
        "cancel": lambda: cancellation.cancel(errors.CancelledError.of("failed elsewhere")),
        "run": lambda: (rendezvous.open(1, step), rendezvous.close(1, step)),
    }
    for name in order:
        events[name]()
    assert receipts[0].done()
    assert not len(rendezvous)


def test_a_repeated_step_or_key_is_refused():
    rendezvous, step = Rendezvous(), Cancellation()
    rendezvous.open(1, step)
    rendezvous.send(1, "k", [7], Cancellation())
    with pytest.raises(errors.AbortedError, match="already running"):
        rendezvous.open(1, step)
    with pytest.raises(errors.InvalidArgumentError, match="sent twice"):
        rendezvous.send(1, "k", [8], Cancellation())
    assert rendezvous.receive(1, "k").result(0) == [7]


def test_cancelling_a_step_closes_it():
    rendezvous, step = Rendezvous(), Cancellation()
    rendezvous.open(1, step)
    step.cancel(errors.CancelledError.of("interrupted"))
    assert not len(rendezvous)
