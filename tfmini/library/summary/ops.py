"""Ops whose value is a serialized `Summary`, tagged with the op's own name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.collections import GraphKeys, get_collection
from tfmini.framework.gradient_rules import no_gradient
from tfmini.framework.tensor import Tensor
from tfmini_core import dtypes
from tfmini_core.proto.summary_pb2 import SummaryMetadata

__all__ = ["audio", "histogram", "image", "merge", "merge_all", "scalar", "tensor_summary", "text"]

no_gradient(
    "ScalarSummary",
    "HistogramSummary",
    "ImageSummary",
    "AudioSummaryV2",
    "TensorSummaryV2",
    "MergeSummary",
)

Keys = Iterable[Any] | None


def _as_op_name(name: str | None) -> str | None:
    return name and re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


@contextmanager
def _tag_and_scope(name: str, family: str | None, value: TensorLike) -> Iterator[tuple[str, str]]:
    """A family goes in front of the whole tag, as TensorBoard groups by a tag's first part."""
    prefix = f"{_as_op_name(family)}/" if family else ""
    with op_scope(f"{prefix}{_as_op_name(name) or ''}", "Summary", [value]) as scope:
        yield prefix + scope.rstrip("/"), scope


def _collected(summary: Tensor, collections: Keys) -> Tensor:
    keys = [GraphKeys.SUMMARIES] if collections is None else collections
    summary.graph.add_to_collections(keys, summary)
    return summary


def _check_max_outputs(max_outputs: int) -> None:
    if max_outputs < 1:
        raise ValueError(f"max_outputs must be at least 1, but is {max_outputs}")


def scalar(
    name: str, tensor: TensorLike, collections: Keys = None, family: str | None = None
) -> Tensor:
    """One number, which TensorBoard plots against the step."""
    with _tag_and_scope(name, family, tensor) as (tag, scope):
        return _collected(build_op("ScalarSummary", tag, tensor, name=scope), collections)


def histogram(
    name: str, values: TensorLike, collections: Keys = None, family: str | None = None
) -> Tensor:
    """The distribution of `values`, which must all be finite."""
    with _tag_and_scope(name, family, values) as (tag, scope):
        return _collected(build_op("HistogramSummary", tag, values, name=scope), collections)


def image(
    name: str,
    tensor: TensorLike,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    """The first images of a `[batch, height, width, channels]` tensor, of 1, 3 or 4 channels.

    Floats are stretched over the range of a byte, one image at a time.
    """
    _check_max_outputs(max_outputs)
    with _tag_and_scope(name, family, tensor) as (tag, scope):
        summary = build_op("ImageSummary", tag, tensor, max_images=max_outputs, name=scope)
        return _collected(summary, collections)


def audio(
    name: str,
    tensor: TensorLike,
    sample_rate: TensorLike,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    """The first clips of a `[batch, frames]` or `[batch, frames, channels]` tensor in [-1, 1]."""
    _check_max_outputs(max_outputs)
    with _tag_and_scope(name, family, tensor) as (tag, scope):
        rate = convert_to_tensor(sample_rate, dtypes.float32, "sample_rate")
        summary = build_op("AudioSummaryV2", tag, tensor, rate, max_outputs=max_outputs, name=scope)
        return _collected(summary, collections)


def tensor_summary(
    name: str,
    tensor: TensorLike,
    summary_description: str | None = None,
    collections: Keys = None,
    summary_metadata: SummaryMetadata | None = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    """A whole tensor, for the TensorBoard plugin that `summary_metadata` names."""
    given = b"" if summary_metadata is None else summary_metadata.SerializeToString()
    metadata = SummaryMetadata.FromString(given)
    metadata.summary_description = summary_description or metadata.summary_description
    metadata.display_name = display_name or metadata.display_name
    with _tag_and_scope(name, family, tensor) as (tag, scope):
        summary = build_op("TensorSummaryV2", tag, tensor, metadata.SerializeToString(), name=scope)
        return _collected(summary, collections)


def text(name: str, tensor: TensorLike, collections: Keys = None) -> Tensor:
    """A string, shown as Markdown. A vector or a matrix of strings is shown as a table."""
    metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text"))
    strings = convert_to_tensor(tensor, dtypes.string)
    return tensor_summary(name, strings, collections=collections, summary_metadata=metadata)


def merge(
    inputs: Iterable[TensorLike], collections: Keys = None, name: str | None = None
) -> Tensor:
    """One summary with the values of all the inputs, whose tags must differ."""
    summaries = list(inputs)
    if not summaries:
        raise ValueError("there is nothing to merge; give at least one summary")
    with op_scope(_as_op_name(name), "Merge", summaries):
        return _collected(build_op("MergeSummary", summaries), collections or ())


def merge_all(
    key: Any = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """`merge` of a collection of the default graph, or None if that is empty."""
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None
