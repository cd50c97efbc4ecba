import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_op, ints, rand


@pytest.mark.parametrize("unique", [True, False])
def test_samplers_draw_what_tensorflow_draws(unique, tmp_path):
    vocabulary = tmp_path / "vocabulary.csv"
    vocabulary.write_text("".join(f"word{i},{1 + i * i % 7}\n" for i in range(18)))

    def build(tf, labels):
        request = (labels, 2, 12, unique)
        unigram = tf.nn.fixed_unigram_candidate_sampler
        return [
            tf.nn.uniform_candidate_sampler(*request, 20, seed=1),
            tf.nn.uniform_candidate_sampler(*request, 32, seed=2),
            tf.nn.log_uniform_candidate_sampler(*request, 20, seed=3),
            tf.nn.log_uniform_candidate_sampler(*request, 10**6),
            unigram(*request, 20, unigrams=list(range(1, 21)), distortion=0.75, seed=4),
            unigram(*request, 20, vocab_file=str(vocabulary), num_reserved_ids=2, seed=5),
            tf.nn.all_candidate_sampler(*request),
            tf.nn.compute_accidental_hits(labels, tf.range(8, dtype=tf.int64) % 6, 2),
        ]

    check_op(build, ints(12, 5, 2, dtype=np.int64), order=0, runs=2)


@pytest.mark.parametrize("num_true", [1, 2])
def test_losses(num_true):
    def build(tf, weights, biases, inputs, labels):
        sample = tf.nn.uniform_candidate_sampler(labels, num_true, 4, True, 8, seed=1)
        shards = [weights[:4], weights[4:]]
        return [
            tf.nn.nce_loss(weights, biases, labels, inputs, 4, 8, num_true),
            tf.nn.nce_loss(shards, biases, labels, inputs, 4, 8, num_true, sample, True, "div"),
            tf.nn.sampled_softmax_loss(weights, biases, labels, inputs, 4, 8, num_true, seed=2),
        ]

    check_op(build, rand(8, 3), rand(8), rand(5, 3), ints(8, 5, num_true, dtype=np.int64))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unigrams": [1, 0, 0]}, "2 distinct classes out of 1"),
        ({"unigrams": [1, 1]}, "range_max is 3, but 2 ids"),
        ({"unigrams": [1, -1, 1]}, "not negative"),
        ({}, "exactly one of"),
    ],
)
def test_a_sample_that_cannot_be_drawn_is_refused(options, message):
    sample = tf.nn.fixed_unigram_candidate_sampler([[0]], 1, 2, True, 3, **options)
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(sample)
