"""Frees what a caller made once it has vanished, but not while it only reconnects."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable

from tfmini_core.system import settings, threads, timers

DEFAULT_LEASE_SECONDS = 60
# A unary caller has no link whose end would tell us that it is gone, so only silence does.
UNARY_LEASE_SECONDS = 24 * 3600


class Lease:
    """What one holder has made here. It lasts while in use, and for `seconds` after that."""

    def __init__(self, holder: str, seconds: float) -> None:
        self.holder = holder
        self.seconds = seconds
        self.number = secrets.randbits(64)
        self.users = 0
        self.released_at = 0.0
        self.finalizers: dict[str, Callable[[], object]] = {}  # by the handle of what each frees
        self.expiry: timers.Timer | None = None


class Leases:
    def __init__(self) -> None:
        self.seconds = settings.positive_integer("TFMINI_LEASE_SECONDS", DEFAULT_LEASE_SECONDS)
        self._lock = threading.Lock()
        self._by_holder: dict[str, Lease] = {}

    def __len__(self) -> int:
        return len(self._by_holder)

    def acquire(self, holder: str, seconds: float) -> Lease:
        with self._lock:
            lease = self._by_holder.get(holder) or Lease(holder, seconds)
            self._by_holder[holder] = lease
            lease.users += 1
            return lease

    def release(self, lease: Lease) -> None:
        with self._lock:
            lease.users -= 1
            if lease.users:
                return
            lease.released_at = time.monotonic()
            if not lease.finalizers:
                self._drop(lease)
            elif lease.expiry is None:  # a pending timer is reused: it checks `released_at`
                lease.expiry = timers.call_later(lease.seconds, lambda: self._expire(lease))

    def close(self) -> None:
        with self._lock:
            for lease in list(self._by_holder.values()):
                lease.finalizers.clear()
                self._drop(lease)

    def _drop(self, lease: Lease) -> None:
        if self._by_holder.get(lease.holder) is lease:
            del self._by_holder[lease.holder]
        if lease.expiry is not None:
            lease.expiry.cancel()

    def _expire(self, lease: Lease) -> None:
        with self._lock:
            lease.expiry = None
            if lease.users:
                return
            if (left := lease.released_at + lease.seconds - time.monotonic()) > 0:
                lease.expiry = timers.call_later(left, lambda: self._expire(lease))
                return
            self._drop(lease)
        for free in list(lease.finalizers.values()):
            threads.spawn(free)
