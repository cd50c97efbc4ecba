import numpy as np
import pytest

from tests.support import native
from tests.support.sized import either_way, run_sized
from tfmini_worker.compiler.native.segments import emit_segments

# outer, terms, width, length
SIZES = [(1, 500, 1, 7), (1, 90, 19, 40), (1, 3000, 83, 200), (3, 700, 3, 2), (2, 30, 64, 50)]
EMPTY = [(0, 4, 3, 2), (1, 0, 3, 2), (1, 0, 40, 2), (1, 4, 0, 2), (1, 4, 3, 0)]


def segments(kind, ids, data, length, is_known=False, fixed=(), **extras):
    """`extras` are the sources and the weights."""
    outer, height, width = data.shape

    def emit(f, workspace, outer, terms, width, length, height, ids, data, result, *pointers):
        named = dict(zip(extras, pointers), data_rows=height if "sources" in extras else None)
        sizes = outer, terms, width, length
        return emit_segments(f, kind, *sizes, ids, data, result, workspace, **named)

    arrays = ids, data, np.ones((outer, length, width), data.dtype), *extras.values()
    sizes = outer, len(ids), width, length, height
    failed, _, _, result, *_ = run_sized(emit, is_known, sizes, *arrays, fixed=fixed)
    return failed, result


def expected(function, empty, ids, data, length):
    result = np.full((len(data), length, data.shape[2]), empty, data.dtype)
    for term in np.flatnonzero(ids >= 0):
        result[:, ids[term]] = function(result[:, ids[term]], data[:, term])
    return result


def some_ids(terms, length):
    return np.random.default_rng(0).integers(-2, length, terms, np.int32)


@pytest.mark.parametrize("fixed", [range(5), (0, 2), ()], ids=["constant", "width", "run-time"])
@pytest.mark.parametrize("sizes", SIZES + EMPTY)
def test_weighted_sums_of_gathered_rows(cpu, sizes, fixed):
    outer, terms, width, length = sizes
    ids, data = some_ids(terms, length), native.whole_numbers((outer, 1000, width))
    sources = np.random.default_rng(1).integers(0, 1000, terms)
    weights = native.whole_numbers((terms,))
    failed, result = segments(
        "sum", ids, data, length, False, fixed, sources=sources, weights=weights
    )
    assert not failed
    scaled = data[:, sources] * weights[:, None]
    np.testing.assert_array_equal(result, expected(np.add, 0, ids, scaled, length))


@either_way
@pytest.mark.parametrize("sizes", SIZES[1:4])
def test_other_kinds(sizes, is_known):
    outer, terms, width, length = sizes
    ids, x = some_ids(terms, length), native.whole_numbers((outer, terms, width))
    with_nan = np.where(np.arange(terms)[:, None] == 5, np.nan, x)
    for kind, function, empty, data in [
        ("sum", np.add, 0, x.astype(np.int64)),
        ("max", np.maximum, -np.inf, with_nan),
        ("min", np.minimum, 127, x.astype(np.int8)),
        ("product", np.multiply, 1, np.copysign(1, x)),
        ("last", lambda old, new: new, 0, x > 0),
    ]:
        failed, result = segments(kind, ids, data, length, is_known)
        assert not failed
        np.testing.assert_array_equal(result, expected(function, empty, ids, data, length), kind)


@pytest.mark.parametrize("fixed", [(0, 2), ()], ids=["scattered", "sorted"])
def test_long_segments_keep_their_digits(fixed):
    ids = (np.arange(400_000) % 1000 == 0).astype(np.int8)
    data = np.full((1, len(ids), 2), 0.1, np.float32)
    data[0, 1, 1] = np.inf
    sums = segments("sum", ids, data, 3, fixed=fixed)[1]
    np.testing.assert_allclose(sums[0], [[39_960, np.inf], [40, 40], [0, 0]], rtol=4e-6)


@pytest.mark.parametrize("width", [0, 2])
@pytest.mark.parametrize(("id", "source"), [(3, 0), (1 << 40, 0), (0, 5), (0, -1), (-1, 5)])
def test_an_id_or_a_source_out_of_range_fails(id, source, width):
    data = np.zeros((1, 5, width), np.float32)
    assert segments("sum", np.array([0, id]), data, 3, sources=np.array([0, source]))[0]


def test_arguments_that_do_not_fit_are_refused():
    data = np.zeros((1, 1, 1), np.float32)
    with pytest.raises(ValueError, match="weights"):
        segments("max", np.array([0]), data, 1, weights=data.ravel())
