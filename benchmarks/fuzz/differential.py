"""Runs the tests' random programs, whose shapes change, in a process that is allowed to crash."""

from __future__ import annotations

import faulthandler
import multiprocessing
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

HANG_SECONDS = 120


def fuzz_programs(seeds: Iterable[int], seconds: float) -> dict[str, object]:
    began, findings = time.monotonic(), []
    totals = dict.fromkeys(("programs", "runs", "compiled runs"), 0)
    child = _start()
    for seed in seeds:
        try:
            runs, compiled = child.submit(_check, seed).result()
        except Exception as error:
            findings.append(f"program {seed}: {type(error).__name__}: {str(error)[:300]}")
            print(findings[-1], file=sys.stderr, flush=True)
            runs = compiled = 0
            if isinstance(error, BrokenProcessPool):
                child = _start()
        for name, count in zip(totals, (1, runs, compiled)):
            totals[name] += count
        if time.monotonic() - began > seconds:
            break
    child.shutdown()
    return {**totals, "seconds": round(time.monotonic() - began), "findings": findings}


def _start() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _check(seed: int) -> tuple[int, int]:
    from tests.support.programs import check_program

    faulthandler.enable()
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    runs, compiled = check_program(seed)
    return runs, compiled
