"""Self-contained HTML pages with a common look: one file each, which fetches nothing."""

from tfmini_tools.pages.document import DAGRE, UPLOT, in_frame, render_page

__all__ = ["DAGRE", "UPLOT", "in_frame", "render_page"]
