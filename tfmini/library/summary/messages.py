"""The messages of event files, which programs may also build by hand."""

from tfmini_core.proto.summary_pb2 import (
    Event,
    HistogramProto,
    LogMessage,
    SessionLog,
    Summary,
    SummaryMetadata,
    TaggedRunMetadata,
)

__all__ = [
    "Event",
    "HistogramProto",
    "LogMessage",
    "SessionLog",
    "Summary",
    "SummaryMetadata",
    "TaggedRunMetadata",
]
