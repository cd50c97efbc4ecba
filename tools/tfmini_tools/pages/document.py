"""Puts a page's markup, styles, scripts and data into one document.

What comes from a user travels only in `data`, and `page.js` makes only text of it. The page's
security policy backs that up: it runs no script but those given here.
"""

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from pathlib import Path

_HERE = Path(__file__).parent
DAGRE = (_HERE / "vendor/dagre.min.js",)
UPLOT = (_HERE / "vendor/uplot.min.css", _HERE / "vendor/uplot.min.js")


def render_page(title: str, files: Sequence[Path], data: object, calls_server: bool = False) -> str:
    """A document made of `.html` (the body), `.css` and `.js` files. Scripts find `data` in `DATA`.

    A page that `calls_server` may make requests of the server that it came from, and of no other.
    """
    paths = [_HERE / "page.css", _HERE / "page.js", *files]
    markup, styles, scripts = (
        [path.read_text("utf-8") for path in paths if path.suffix == suffix]
        for suffix in (".html", ".css", ".js")
    )
    policy = [
        "default-src 'none'",
        f"script-src {' '.join(map(_fingerprint, scripts))}",
        "style-src 'unsafe-inline'",
        "img-src data: blob:",
        *(["connect-src 'self'", "frame-src 'self'"] if calls_server else []),
    ]
    payload = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{"; ".join(policy)}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>{html.escape(title)}</title><link rel="icon" href="data:,">',
        *(f"<style>{style}</style>" for style in styles),
        "</head><body>",
        *markup,
        f'<script type="application/json" id="page-data">{payload}</script>',
        *(f"<script>{script}</script>" for script in scripts),
        "</body></html>",
    ]
    return "\n".join(lines)


def _fingerprint(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def in_frame(page: str, height: int) -> str:
    """Markup that shows a page inside another, such as a notebook, and keeps the two apart."""
    style = f"width:100%;height:{height}px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
