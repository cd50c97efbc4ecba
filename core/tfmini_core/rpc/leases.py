"""Frees what a caller made once it has vanished, but not while it only reconnects."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable

from tfmini_core import settings, threads, timers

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
        self.holdings: dict[str, Callable[[], object]] = {}  # how to free each, by its handle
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
            if lease.expiry is not None:
                lease.expiry.cancel()
            return lease

    def release(self, lease: Lease) -> None:
        with self._lock:
            lease.users -= 1
            if lease.users:
                return
            if lease.holdings:
                lease.expiry = timers.call_later(lease.seconds, lambda: self._expire(lease))
            else:
                self._by_holder.pop(lease.holder, None)

    def close(self) -> None:
        with self._lock:
            for lease in self._by_holder.values():
                lease.holdings.clear()
                if lease.expiry is not None:
                    lease.expiry.cancel()
            self._by_holder.clear()

    def _expire(self, lease: Lease) -> None:
        with self._lock:
            if lease.users:
                return
            self._by_holder.pop(lease.holder, None)
        for free in list(lease.holdings.values()):
            threads.spawn(free)
