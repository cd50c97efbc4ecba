import threading
import time

from tfmini_core.rpc.leases import Leases

SECONDS = 0.3


def test_a_lease_runs_from_its_last_use():
    leases, freed = Leases(), threading.Event()
    lease = leases.acquire("holder", SECONDS)
    lease.finalizers["session"] = freed.set
    leases.release(lease)
    assert leases.acquire("holder", SECONDS) is lease
    assert not freed.wait(SECONDS / 2)
    last_used = time.monotonic()
    leases.release(lease)
    assert freed.wait(60)
    assert time.monotonic() - last_used >= SECONDS
    assert len(leases) == 0


def test_a_lease_that_was_in_use_when_it_fell_due_still_runs_out():
    leases, freed = Leases(), threading.Event()
    lease = leases.acquire("holder", SECONDS)
    lease.finalizers["session"] = freed.set
    leases.release(lease)
    leases.acquire("holder", SECONDS)
    assert not freed.wait(2 * SECONDS)
    leases.release(lease)
    assert freed.wait(60)
