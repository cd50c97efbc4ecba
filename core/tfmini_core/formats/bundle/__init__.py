"""Checkpoints in TensorFlow's V2 format.

The bundle with prefix `P` is the data shards `P.data-0000i-of-0000n`, which hold tensors' bytes
back to back, and `P.index`, a sorted table that says where each tensor lies.
"""

from tfmini_core.formats.bundle.reader import BundleReader, SavedTensor
from tfmini_core.formats.bundle.slices import TensorSlice
from tfmini_core.formats.bundle.store import bundle_exists, bundle_files, remove_bundle
from tfmini_core.formats.bundle.writer import BundleWriter, merge_bundles

__all__ = [
    "BundleReader",
    "BundleWriter",
    "SavedTensor",
    "TensorSlice",
    "bundle_exists",
    "bundle_files",
    "merge_bundles",
    "remove_bundle",
]
