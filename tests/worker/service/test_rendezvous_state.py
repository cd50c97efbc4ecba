"""Each race is a list of events. Parts and waiters are plain strings."""

import itertools
import random

import pytest

from tfmini_core import errors
from tfmini_worker.service.rendezvous_state import (
    Cancel,
    CleanUp,
    Drain,
    Fail,
    Finish,
    Receive,
    RendezvousState,
    Send,
    Start,
    Wake,
    WatchCall,
    Withdraw,
)

CAUSE = errors.InvalidArgumentError.of("an op failed")
START, RETAIN = Start(1, "part"), Start(1, "part", is_retained=True)
FINISH, FAIL = Finish(1, "part"), Finish(1, "part", CAUSE)
SEND, RECEIVE = Send(1, "k", [7], "task"), Receive(1, "k", "receiver")
WITHDRAW, DRAIN = Withdraw(1, "k", "receiver", CAUSE), Drain(1, "task", "sender")
RECEIVED, DRAINED = Wake("receiver", [7]), Wake("sender", None)


def play(*events):
    """The state after the events, and their effects other than `WatchCall`."""
    state = RendezvousState()
    effects = [effect for event in events for effect in state.handle(event)]
    return state, [effect for effect in effects if not isinstance(effect, WatchCall)]


@pytest.mark.parametrize("start", [START, RETAIN])
def test_a_message_meets_its_receiver_in_any_order(start):
    for order in itertools.permutations([start, SEND, RECEIVE]):
        state, effects = play(*order, FINISH, CleanUp(1))
        assert (state.steps, effects) == ({}, [RECEIVED])


RACES = {
    "a part waits for a late receiver": ([START, SEND, DRAIN, RECEIVE], [RECEIVED, DRAINED]),
    "and for each of its messages": (
        [START, SEND, Send(1, "other", [8], "task"), DRAIN, RECEIVE],
        [RECEIVED],
    ),
    "but not for another task's": ([START, Send(1, "k", [7], "other"), DRAIN], [DRAINED]),
    "a failure ends that wait": ([START, SEND, DRAIN, FAIL], [Fail("sender", CAUSE)]),
    "a receiver gets the part's error": ([RECEIVE, START, FAIL], [Fail("receiver", CAUSE)]),
    "so does a late one, if retained": ([RETAIN, FAIL, RECEIVE], [Fail("receiver", CAUSE)]),
    "unless its message was made": ([RETAIN, SEND, FAIL, RECEIVE], [RECEIVED]),
    "a failure stops the step's other parts": (
        [RETAIN, Start(1, "second", is_retained=True), FAIL],
        [Cancel("second", CAUSE)],
    ),
    "a retained message outlasts its part": ([RETAIN, SEND, FINISH, RECEIVE], [RECEIVED]),
    "and the end of its call": ([RETAIN, SEND, FINISH, FAIL, RECEIVE], [RECEIVED]),
    "but not the clean-up": ([RETAIN, SEND, FINISH, CleanUp(1), RECEIVE], []),
    "a link's step ignores clean-ups": (
        [START, SEND, CleanUp(1), CleanUp(None), RECEIVE],
        [RECEIVED],
    ),
    "and the end of a refused part": ([START, SEND, Finish(1, "repeat"), RECEIVE], [RECEIVED]),
    "a withdrawal that is too late": ([RECEIVE, SEND, WITHDRAW], [RECEIVED]),
    "a receiver may try again": (
        [RETAIN, RECEIVE, WITHDRAW, Receive(1, "k", "again"), WITHDRAW, SEND],
        [Fail("receiver", CAUSE), Wake("again", [7])],
    ),
}


@pytest.mark.parametrize("race", RACES)
def test_race(race):
    events, expected = RACES[race]
    assert play(*events)[1] == expected


@pytest.mark.parametrize("step_id", [1, None])
def test_a_clean_up_aborts_parts_and_receivers(step_id):
    state, (cancel, fail) = play(RETAIN, RECEIVE, CleanUp(step_id))
    assert (state.steps, cancel.part, fail.waiter) == ({}, "part", "receiver")
    assert isinstance(fail.error, errors.AbortedError)


@pytest.mark.parametrize(
    ("before", "event", "message"),
    [
        ([START], START, "already running"),
        ([START], RETAIN, "already running"),
        ([RETAIN, FINISH], START, "already running"),
        ([RETAIN, FAIL], RETAIN, "an op failed"),
        ([SEND], Send(1, "k", [8]), "sent twice"),
        ([RECEIVE], Receive(1, "k", "second"), "asked for twice"),
    ],
)
def test_an_event_that_breaks_the_protocol_changes_nothing(before, event, message):
    state, _ = play(*before)
    with pytest.raises(errors.OpError, match=message):
        state.handle(event)
    assert state.steps == play(*before)[0].steps


@pytest.mark.parametrize("seed", range(5))
def test_in_any_schedule_each_receiver_is_answered_once_and_nothing_is_left(seed):
    rng = random.Random(seed)
    for _ in range(300):
        state, due = RendezvousState(), []
        receivers, retained, answered, delivered = {}, [], [], []
        for number in range(12):
            step, key = rng.randrange(2), rng.choice("ab")
            start = Start(step, f"part {number}", is_retained=rng.random() < 0.5)
            send, receive = Send(step, key, [step, key, number]), Receive(step, key, number)
            due.append(rng.choice([start, send, send, receive, receive, CleanUp(step)]))
        # Only what the shell guarantees follows: parts finish, calls end, and leases run out.
        while due:
            event = due.pop(rng.randrange(len(due)))
            try:
                effects = state.handle(event)
            except errors.OpError:
                continue
            if isinstance(event, Start):
                due.append(Finish(event.step_id, event.part, rng.choice([None, CAUSE])))
                retained += [event.part] if event.is_retained else []
            elif isinstance(event, Receive):
                receivers[event.waiter] = [event.step_id, event.key]
            elif isinstance(event, Finish) and event.part in retained:
                due.append(CleanUp(event.step_id))
            for effect in effects:
                if isinstance(effect, WatchCall):
                    due.append(Withdraw(effect.step_id, effect.key, effect.waiter, CAUSE))
                elif not isinstance(effect, Cancel):
                    answered.append(effect.waiter)
                if isinstance(effect, Wake):
                    assert effect.values[:2] == receivers[effect.waiter]
                    delivered.append(effect.values[2])
        assert not state.steps
        assert sorted(answered) == sorted(receivers)
        assert len(delivered) == len(set(delivered))
