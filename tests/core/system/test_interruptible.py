import sys
from queue import Empty, SimpleQueue

import pytest

from tfmini_core.system.interruptible import Event, Promise, take


def test_a_promise_and_an_event_lock_without_running_code_that_a_signal_could_interrupt():
    promise, event, called = Promise(), Event(), set()
    sys.setprofile(lambda frame, kind, _: kind == "call" and called.add(frame.f_code.co_name))
    try:
        promise.set_result(1)
        assert promise.result() == 1
        event.set()
        assert event.wait()
    finally:
        sys.setprofile(None)
    assert {"set_result", "set"} <= called
    assert called.isdisjoint({"__enter__", "__exit__"})


@pytest.mark.parametrize("timeout", [-1, 0, 0.01, 0.3])
def test_a_wait_ends_at_its_timeout_and_sees_what_is_there_already(timeout):
    event, queue = Event(), SimpleQueue()
    assert not event.wait(timeout)
    with pytest.raises(Empty):
        take(queue, timeout)
    event.set()
    queue.put(7)
    assert event.wait(timeout)
    assert take(queue, timeout) == 7
