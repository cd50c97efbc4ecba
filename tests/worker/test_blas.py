import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tests.support.differential import assert_same, rand
from tfmini_worker import blas


@pytest.mark.parametrize(("m", "n"), [(401, 350), (3, 40_001)])
def test_a_product_that_is_shared_out_is_whole_and_leaves_blas_as_it_was(monkeypatch, m, n):
    monkeypatch.setattr(blas, "_cores", lambda: 3)
    a, b, before = rand(m, 450), rand(n, 450).T, threadpool_info()
    assert_same(blas.product(a, b), np.matmul(a, b))
    assert threadpool_info() == before
