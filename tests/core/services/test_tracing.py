import pytest

from tfmini_core.services.tracing import Span, clock_offset, in_causal_order


@pytest.mark.parametrize(
    ("times", "offset"),
    [
        ((100, 101, 150, 190), 0),  # the same clock, though the way back was slow
        ((100, 5110, 5150, 160), 5000),
        ((100, -890, -850, 160), -1000),
    ],
)
def test_clock_offset(times, offset):
    assert clock_offset(*times) == offset


def test_a_chain_of_early_arrivals_is_put_right():
    def end(op, task, message, time):
        return Span(op, time, time, op, f"/job:worker/task:{task}", message=message)

    spans = [
        end("_Send", 1, "b", 8),
        end("_Recv", 2, "b", 9),
        end("_Send", 0, "a", 10),
        end("_Recv", 1, "a", 7),
    ]
    assert [span.end for span in in_causal_order(spans)] == [12, 13, 10, 11]
