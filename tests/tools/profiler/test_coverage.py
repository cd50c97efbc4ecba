import pytest

from tfmini_core.services.tracing import Span
from tfmini_tools.pages import render_page
from tfmini_tools.profiler.coverage import PAGE_FILES, Coverage


def span(name, duration, reason="", op="Exp", origin="model.py:1"):
    region = 0 if reason else 1
    return Span(name, 0, duration, op, "/job:worker/task:0", origin, region=region, reason=reason)


def test_loops_lead_and_then_reasons_and_nodes_go_by_time():
    step = [
        span("compiled", 6000),
        span("alone", 1500, "Rare."),
        span("short", 500, "Common."),
        *[span("twice", 1000, "Common.")] * 2,
        span("loop", 0, "Holds one.", "_While"),
        span("waits", 10**9, "A message.", "_Recv"),
    ]
    coverage = Coverage.of_steps([step, step])
    assert coverage.headline() == "Compiled code did 60% of the computing: 6 µs of 10 µs in a step."
    assert list(coverage.lines(most_reasons=2, most_nodes=1)) == [
        "  1 interpreted loop: Holds one.",
        "      loop (_While, model.py:1)",
        "  25% in 2 nodes: Common.",
        "      twice (Exp, model.py:1, 2 µs)",
        "      and 1 more",
        "  and 1 more reason",
    ]


def test_nearly_all_is_not_all():
    coverage = Coverage.of_steps([[span("compiled", 10**6), span("other", 1, "Why.")]])
    assert "over 99%" in coverage.headline()
    assert "under 1%" in next(coverage.lines())


@pytest.mark.browser
def test_the_words_of_users_stay_text(tmp_path, open_page):
    name, reason, origin = "<i>name", "It holds </script><i>.", "<i>.py:1"
    data = Coverage.of_steps([[span(name, 1, reason, origin=origin)]]).page_data()
    (tmp_path / "body.html").write_text('<section><div id="list"></div></section>')
    (tmp_path / "fill.js").write_text('showCoverage(byId("list"), DATA);')
    files = [*PAGE_FILES, tmp_path / "body.html", tmp_path / "fill.js"]
    (tmp_path / "page.html").write_text(render_page("", files, data))
    page = open_page(tmp_path / "page.html")
    assert all(words in page.locator("#list").inner_text() for words in (name, reason, origin))
    assert page.locator("i").count() == 0
