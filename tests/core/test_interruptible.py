import sys

from tfmini_core.interruptible import Promise


def test_a_promise_takes_its_lock_without_running_code_that_a_signal_could_interrupt():
    promise, called = Promise(), set()
    sys.setprofile(lambda frame, event, _: event == "call" and called.add(frame.f_code.co_name))
    try:
        promise.set_result(1)
        assert promise.result() == 1
    finally:
        sys.setprofile(None)
    assert "set_result" in called
    assert called.isdisjoint({"__enter__", "__exit__"})
