import numpy as np
import pytest

from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.environment import DEAD


@pytest.mark.parametrize("varying", [frozenset(), frozenset({1})])
@pytest.mark.parametrize("other", [np.zeros(3), DEAD, object()], ids=["array", "dead", "handle"])
def test_a_value_that_is_compiled_in_tells_variants_apart(other, varying):
    key = Signature(keyed=frozenset({0}), varying=varying).key
    assert key([np.array(True), other]) == key([np.array(True), other])
    assert key([np.array(True), other]) != key([np.array(False), other])


def test_code_for_any_number_of_rows_serves_only_those_that_fit_and_pair_up_alike():
    signature = Signature(varying=frozenset({0, 1}), capacity=64)

    def key(*lengths):
        return signature.key([np.zeros((length, 2)) for length in lengths])

    assert key(3, 3) == key(64, 64)
    assert key(3, 3) not in (key(3, 2), key(65, 65), key(0, 0))
