import math

import numpy as np
import pytest

from tests.support import native
from tfmini_worker.compiler.native import vector_math

WIDE = np.concatenate([np.geomspace(1e-30, 1e30, 3000), np.linspace(0.01, 12, 5000)])
BOTH_SIGNS = np.concatenate([WIDE, -WIDE, np.linspace(-87, 88.7, 4000)])
CASES = {
    "exp": (np.exp, BOTH_SIGNS),
    "expm1": (np.expm1, BOTH_SIGNS),
    "tanh": (np.tanh, BOTH_SIGNS),
    "log": (np.log, WIDE),
    "log1p": (np.log1p, np.concatenate([WIDE, -WIDE[WIDE < 1]])),
    "sin": (np.sin, BOTH_SIGNS),
    "cos": (np.cos, BOTH_SIGNS),
    "erf": (lambda x: np.array([math.erf(each) for each in x]), BOTH_SIGNS),
}


def evaluate(name, *operands):
    def emit(f, result, *pointers):
        for start, count in f.chunks(len(operands[0]), 8):
            loaded = [f.load(pointer + start, 8, count) for pointer in pointers]
            f.store(vector_math.call(f, name, *loaded), result + start, count)

    return native.run(emit, np.empty_like(operands[0]), *operands)[0]


def worst_ulps(got, exact):
    want = exact.astype(got.dtype)
    usual = np.isfinite(want) & (np.abs(want) >= np.finfo(got.dtype).tiny)
    assert (got == want)[np.isinf(want)].all()
    assert (np.abs(got[~usual & ~np.isinf(want)]) <= np.finfo(got.dtype).tiny).all()
    return np.max(np.abs(got[usual] - exact[usual]) / np.spacing(np.abs(want[usual])))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CASES)
def test_within_a_few_ulps(name, dtype):
    function, points = CASES[name]
    x = points.astype(dtype)
    with np.errstate(all="ignore"):
        assert worst_ulps(evaluate(name, x), function(x.astype(np.longdouble))) <= 3.5


def test_powers_are_within_an_ulp():
    rng = np.random.default_rng(0)
    x = np.exp(rng.uniform(-20, 20, 5001)).astype(np.float32)
    y = rng.uniform(-6, 6, 5001).astype(np.float32)
    x[::7], y[::7] = -x[::7], np.rint(y[::7])
    with np.errstate(all="ignore"):
        assert worst_ulps(evaluate("pow", x, y), x.astype(np.float64) ** y) <= 1
