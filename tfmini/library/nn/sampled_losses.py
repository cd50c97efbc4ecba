"""Losses over very many classes, which score only the true classes and a sample of the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import TensorLike, convert_to_tensor, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.library.nn import candidates, cross_entropy
from tfmini.library.nn.embedding import embedding_lookup
from tfmini.ops.basic import stop_gradient
from tfmini.ops.dense import array, math
from tfmini.ops.sparse.conversion import sparse_to_dense
from tfmini_core import dtypes

__all__ = ["nce_loss", "sampled_softmax_loss"]


def _logits_and_targets(
    tables: tuple[Any, Any],
    partition_strategy: str,
    labels: TensorLike,
    inputs: TensorLike,
    sizes: tuple[int, int, int],
    sampled_values: Sequence[TensorLike] | None,
    remove_accidental_hits: bool,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """For each example, the logits of its true classes and then of the sample, with their targets.

    `tables` is (weights, biases), and `sizes` is (num_true, num_sampled, num_classes).
    """
    num_true, num_sampled, num_classes = sizes
    inputs, labels = convert_to_tensor(inputs), math.cast(labels, dtypes.int64)
    dtype = inputs.dtype.base_dtype
    if sampled_values is None:
        sampled_values = candidates.log_uniform_candidate_sampler(
            labels, num_true, num_sampled, True, num_classes, seed
        )
    sampled, true_counts, sampled_counts = map(stop_gradient, sampled_values)
    sampled = math.cast(sampled, dtypes.int64)

    # One look-up for both kinds of class, so that each shard is asked once.
    ids = array.concat([array.reshape(labels, [-1]), sampled], 0)
    (true_weights, sampled_weights), (true_biases, sampled_biases) = (
        array.split(
            math.cast(embedding_lookup(table, ids, partition_strategy), dtype), [-1, num_sampled]
        )
        for table in tables
    )
    true_weights = array.reshape(true_weights, [-1, num_true, array.shape(inputs)[1]])
    true_logits = math.reduce_sum(array.expand_dims(inputs, 1) * true_weights, 2)
    true_logits += array.reshape(true_biases, [-1, num_true])
    sampled_logits = math.matmul(inputs, sampled_weights, transpose_b=True) + sampled_biases

    if remove_accidental_hits:
        examples, columns, masks = candidates.compute_accidental_hits(labels, sampled, num_true)
        hits = array.stack([examples, math.cast(columns, dtypes.int32)], 1)
        shape = array.shape(sampled_logits)
        mask = sparse_to_dense(hits, shape, masks, validate_indices=False)
        sampled_logits += math.cast(mask, dtype)

    # Subtract log Q, or a class would be pushed down merely for being sampled often.
    true_logits -= math.cast(math.log(true_counts), dtype)
    sampled_logits -= math.cast(math.log(sampled_counts), dtype)
    targets = [array.ones_like(true_logits) / num_true, array.zeros_like(sampled_logits)]
    return array.concat([true_logits, sampled_logits], 1), stop_gradient(array.concat(targets, 1))


def nce_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[TensorLike] | None = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """Each example's noise-contrastive loss. The default sample is log-uniform."""
    with op_scope(name, "nce_loss", [weights, biases, inputs, labels]):
        logits, targets = _logits_and_targets(
            (weights, biases),
            partition_strategy,
            labels,
            inputs,
            (num_true, num_sampled, num_classes),
            sampled_values,
            remove_accidental_hits,
        )
        return math.reduce_sum(cross_entropy.sigmoid_cross_entropy_with_logits(targets, logits), 1)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[TensorLike] | None = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """Each example's softmax cross-entropy over a sample, which by default is log-uniform."""
    with op_scope(name, "sampled_softmax_loss", [weights, biases, inputs, labels]):
        logits, targets = _logits_and_targets(
            (weights, biases),
            partition_strategy,
            labels,
            inputs,
            (num_true, num_sampled, num_classes),
            sampled_values,
            remove_accidental_hits,
            seed,
        )
        return cross_entropy.softmax_cross_entropy_with_logits_v2(targets, logits)
