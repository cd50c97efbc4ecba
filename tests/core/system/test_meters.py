import pytest

from tfmini_core.system.cancellation import Cancellation
from tfmini_core.system.meters import LATENCY_BOUNDS, StepMeter


def test_the_rate_follows_the_last_seconds_and_a_failure_is_no_step():
    now = 1000.0
    meter = StepMeter(lambda: now)

    def take(seconds):
        nonlocal now
        now += seconds

    def rate_after(steps, seconds):
        for _ in range(steps):
            meter.run("", Cancellation(), take, seconds)
        return meter.rate()

    assert meter.rate() == 0
    assert rate_after(8, 0.25) == 4
    assert rate_after(2000, 1 / 64) == pytest.approx(64, rel=0.01)
    with pytest.raises(TypeError):
        meter.run("", Cancellation(), take, None)
    take(11)
    assert (meter.rate(), meter.finished, meter.failed, meter.running()) == (0, 2008, 1, [])
    counts, seconds = meter.latencies()
    assert {bound: n for bound, n in zip(LATENCY_BOUNDS, counts) if n} == {0.03: 2000, 0.3: 8}
    assert seconds == 2 + 2000 / 64
