import pytest

from tfmini_tools.pages import in_frame, render_page, units

MARKUP = "</script><script>document.title = 'ran'</script><img src=x><b>bold</b>"


def test_units():
    times = [units.duration(n) for n in (0, 1500, 999_600, 2.5e9, 4e12)]
    assert times == ["0 µs", "1.5 µs", "1 ms", "2.5 s", "4,000 s"]
    assert [units.size(n) for n in (4, 1024, 3e6)] == ["4 B", "1.02 kB", "3 MB"]
    assert [units.count(n, "node") for n in (1, 5000)] == ["1 node", "5,000 nodes"]


@pytest.mark.browser
def test_a_users_words_stay_text_in_a_page_and_in_a_notebook(tmp_path, open_page):
    script = tmp_path / "show.js"
    script.write_text('document.body.append(table(["Name"], [[DATA.name]]));')
    document = render_page(MARKUP, [script], {"name": MARKUP})
    (tmp_path / "page.html").write_text(document)
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{in_frame(document, 200)}")
    page = open_page(tmp_path / "page.html")
    assert page.title() == MARKUP
    for view in (page, open_page(tmp_path / "notebook.html").frame_locator("iframe")):
        assert view.locator("td").inner_text() == MARKUP
        assert view.locator("b, img").count() == 0
