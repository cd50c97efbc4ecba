import numpy as np
import pytest

from tests.support.sized import either_way, run_sized
from tfmini_worker.compiler.native.compaction import emit_compact, emit_unique


@either_way
@pytest.mark.parametrize("size", [0, 1, 64, 5000])
@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_distinct_ids_keep_their_order(dtype, size, is_known):
    ids = np.random.default_rng(0).integers(-size, size + 1, size).astype(dtype)

    def emit(f, workspace, *arguments):
        return emit_unique(f, *arguments, workspace)

    outputs = np.ones_like(ids), np.ones(size, np.int32)
    count, _, values, places = run_sized(emit, is_known, [size], ids, *outputs)
    assert values[:count].tolist() == list(dict.fromkeys(ids.tolist()))
    np.testing.assert_array_equal(values[places], ids)


@either_way
@pytest.mark.parametrize("size", [0, 1, 777])
@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_true_positions(share, size, is_known):
    mask = np.random.default_rng(0).random(size) < share
    count, _, positions = run_sized(
        lambda f, _, *rest: emit_compact(f, *rest), is_known, [size], mask, np.full(size, -1)
    )
    np.testing.assert_array_equal(positions[:count], np.flatnonzero(mask))
