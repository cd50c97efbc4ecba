"""Asks a session's master for its plan. The rest of the package is imported only then."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfmini.client.session import Session

if TYPE_CHECKING:
    from tfmini.plans.explanation import Explanation

__all__ = ["explain"]


def explain(session: Any, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Explanation:
    """What `session.run(fetches, feed_dict)` would do. It runs nothing and changes nothing.

    Print the result, leave it last in a notebook's cell, or `save` it as a page.
    """
    from tfmini.plans.explanation import Explanation

    if not isinstance(session, Session):
        raise TypeError(
            f"explain takes a tf.Session, but got a {type(session).__name__}; open one on the "
            "same target and graph"
        )
    feed_dict = {} if feed_dict is None else feed_dict
    request = session._find_request(fetches, feed_dict)
    shapes = [array.shape for array in request.feeds.arrays(feed_dict.values())]
    stages = session._plan(request.signature)
    return Explanation(session.graph, request.signature, shapes, stages)
