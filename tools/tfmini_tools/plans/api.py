"""Asks a session's master for its plan. The rest of the package is imported only then."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfmini.sessions.session import Session
from tfmini_core.proto.config_pb2 import RunMetadata

if TYPE_CHECKING:
    from tfmini_tools.plans.explanation import Explanation

__all__ = ["explain"]


def explain(
    session: Any,
    fetches: Any,
    feed_dict: Mapping[Any, Any] | None = None,
    run_metadata: RunMetadata | None = None,
) -> Explanation:
    """What `session.run(fetches, feed_dict)` would do. It runs nothing and changes nothing.

    It says what share of the nodes should be compiled, and why the others will not be. Given the
    `run_metadata` of a traced run of this step, it says what share of the time was, and why.

    Print the result, leave it last in a notebook's cell, or `save` it as a page.
    """
    from tfmini_tools.plans.explanation import Explanation

    if not isinstance(session, Session):
        raise TypeError(
            f"explain takes a tf.Session, but got a {type(session).__name__}; open one on the "
            "same target and graph"
        )
    if not isinstance(run_metadata, RunMetadata | None):
        raise TypeError(
            f"run_metadata must be a tf.RunMetadata, not a {type(run_metadata).__name__}"
        )
    feed_dict = {} if feed_dict is None else feed_dict
    request = session._find_request(fetches, feed_dict)
    feeds = request.feeds.arrays(feed_dict.values())
    stages = session._plan(request.signature)
    shapes, trace = [x.shape for x in feeds], run_metadata and run_metadata.step_stats
    return Explanation(session.graph, request.signature, shapes, stages, feeds, trace)
