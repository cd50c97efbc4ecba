"""Models whose shapes change in every step, as they do on real data.

Each sets `m.draw`, which makes a new batch. Those that generate text train nothing, and what
stands for their loss is the mean surprisal of the words that they chose.
"""

import numpy as np

from benchmarks.speed.models.builder import (
    Array,
    Feeds,
    Fetches,
    Framework,
    Model,
    Tensor,
    Workload,
)
from benchmarks.speed.models.layers import (
    attend,
    cross_entropy,
    encoder_block,
    gelu,
    layer_norm,
    split_heads,
)


def _lengths(rng: np.random.Generator, batch: tuple[int, int], longest: tuple[int, int]) -> Array:
    """The sequence lengths of one batch, whose size and greatest length come from these ranges."""
    return rng.integers(3, rng.integers(*longest), rng.integers(*batch))


def _padded(rng: np.random.Generator, lengths: Array, words: int) -> Array:
    ids = rng.integers(1, words, (len(lengths), lengths.max()))
    return ids * (np.arange(lengths.max()) < lengths[:, None])


def _sequences(tf: Framework) -> tuple[Tensor, Tensor]:
    return tf.placeholder(tf.int32, [None, None]), tf.placeholder(tf.int32, [None])


def sentences(tf: Framework, m: Model, words: int = 9000, classes: int = 17) -> Fetches:
    """An LSTM tagger, on batches that are padded to their longest sentence."""
    ids, lengths = _sequences(tf)
    tags = tf.placeholder(tf.int32, [None, None])

    def draw(rng: np.random.Generator) -> Feeds:
        sizes = _lengths(rng, batch=(16, 48), longest=(10, 70))
        return {ids: _padded(rng, sizes, words), tags: _padded(rng, sizes, classes), lengths: sizes}

    m.draw = draw
    inputs = tf.nn.embedding_lookup(m.table("words", words, 100), ids)
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(128), inputs, lengths, dtype=tf.float32)
    losses = cross_entropy(tf, tags, tf.layers.dense(outputs, classes))
    loss = tf.reduce_mean(tf.boolean_mask(losses, tf.sequence_mask(lengths)))
    return loss, tf.train.AdamOptimizer(1e-3).minimize(loss)


def attention(
    tf: Framework, m: Model, words: int = 8000, width: int = 128, heads: int = 4, classes: int = 5
) -> Fetches:
    """A Transformer encoder that classifies padded sentences."""
    ids, lengths = _sequences(tf)
    labels = tf.placeholder(tf.int32, [None])

    def draw(rng: np.random.Generator) -> Feeds:
        sizes = _lengths(rng, batch=(4, 32), longest=(12, 96))
        chosen = rng.integers(classes, size=len(sizes))
        return {ids: _padded(rng, sizes, words), lengths: sizes, labels: chosen}

    m.draw = draw
    longest = tf.shape(ids)[1]
    mask = tf.sequence_mask(lengths, longest, tf.float32)
    x = tf.nn.embedding_lookup(m.table("words", words, width), ids)
    x += m.table("positions", 96, width)[:longest]
    for index in range(2):
        with tf.variable_scope(f"block_{index}"):
            x = encoder_block(tf, x, mask, heads, tf.nn.relu)
    pooled = tf.reduce_sum(x * mask[:, :, None], 1) / tf.reduce_sum(mask, 1, keepdims=True)
    loss = tf.reduce_mean(cross_entropy(tf, labels, tf.layers.dense(pooled, classes)))
    return loss, tf.train.AdamOptimizer(1e-4).minimize(loss)


def graphs(
    tf: Framework, m: Model, features: int = 16, width: int = 64, rounds: int = 3
) -> Fetches:
    """Message passing over a batch of small graphs, which are joined into one."""
    nodes, edges = (tf.placeholder(tf.float32, [None, size]) for size in (features, 4))
    senders, receivers, graph_ids = (tf.placeholder(tf.int32, [None]) for _ in range(3))
    targets = tf.placeholder(tf.float32, [None, 1])

    def draw(rng: np.random.Generator) -> Feeds:
        sizes = rng.integers(8, 40, rng.integers(16, 48))
        owners = np.repeat(np.arange(len(sizes)), sizes * rng.integers(2, 5, len(sizes)))
        ends = (np.cumsum(sizes) - sizes)[owners] + rng.integers(0, sizes[owners], (2, len(owners)))
        return {
            nodes: rng.standard_normal((sizes.sum(), features), np.float32),
            edges: rng.standard_normal((len(owners), 4), np.float32),
            senders: ends[0],
            receivers: ends[1],
            graph_ids: np.repeat(np.arange(len(sizes)), sizes),
            targets: rng.standard_normal((len(sizes), 1), np.float32),
        }

    m.draw = draw
    state, update = tf.layers.dense(nodes, width, tf.tanh), tf.nn.rnn_cell.GRUCell(width)
    for _ in range(rounds):
        ends = [tf.gather(state, senders), tf.gather(state, receivers)]
        messages = tf.layers.dense(tf.concat([*ends, edges], 1), width, tf.nn.relu)
        state, _ = update(tf.unsorted_segment_sum(messages, receivers, tf.shape(nodes)[0]), state)
    gated = tf.layers.dense(state, width, tf.sigmoid) * tf.layers.dense(state, width)
    predictions = tf.layers.dense(tf.segment_mean(gated, graph_ids), 1)
    loss = tf.reduce_mean(tf.squared_difference(predictions, targets))
    return loss, tf.train.AdamOptimizer(1e-3).minimize(loss)


def images(tf: Framework, m: Model, classes: int = 20) -> Fetches:
    """A convolutional net that takes one image at a time, whatever its size."""
    image, label = tf.placeholder(tf.float32, [1, None, None, 3]), tf.placeholder(tf.int32, [1])
    m.draw = lambda rng: {
        image: rng.standard_normal((1, *rng.integers(64, 224, 2), 3), np.float32),
        label: rng.integers(classes, size=1),
    }
    x = tf.layers.conv2d(image, 32, 5, 2, "same", activation=tf.nn.relu)
    x = tf.layers.conv2d(x, 32, 3, 1, "same", activation=tf.nn.relu)
    x = tf.layers.max_pooling2d(x, 3, 2, "same")
    x = tf.layers.conv2d(x, 64, 3, 1, "same", activation=tf.nn.relu)
    x = tf.layers.average_pooling2d(x, 2, 2)
    x = tf.layers.conv2d(x, 128, 3, 2, "same", activation=tf.nn.relu)
    x = tf.layers.conv2d(x, 128, 3, 1, "valid", activation=tf.nn.relu)
    logits = tf.layers.dense(tf.reduce_mean(x, [1, 2]), classes)
    loss = tf.reduce_mean(cross_entropy(tf, label, logits))
    return loss, tf.train.MomentumOptimizer(1e-3, 0.9).minimize(loss)


def seq2seq(tf: Framework, m: Model, words: int = 2000, width: int = 96) -> Fetches:
    """A bidirectional GRU encoder, and a `raw_rnn` decoder with additive attention."""
    (source, source_lengths), (target, target_lengths) = _sequences(tf), _sequences(tf)

    def draw(rng: np.random.Generator) -> Feeds:
        sizes = _lengths(rng, batch=(8, 32), longest=(8, 40))
        answers = sizes + rng.integers(-2, 4, len(sizes))
        return {
            source: _padded(rng, sizes, words),
            source_lengths: sizes,
            target: _padded(rng, answers, words),
            target_lengths: answers,
        }

    m.draw = draw
    forward, backward, cell = (tf.nn.rnn_cell.GRUCell(width) for _ in range(3))
    embedded = tf.nn.embedding_lookup(m.table("source_words", words, width), source)
    outputs, finals = tf.nn.bidirectional_dynamic_rnn(
        forward, backward, embedded, source_lengths, dtype=tf.float32
    )
    memory = tf.concat(outputs, 2)
    keys, start = tf.layers.dense(memory, width), tf.layers.dense(finals[1], width, tf.tanh)
    padding = 1e4 * (1 - tf.sequence_mask(source_lengths, dtype=tf.float32))
    to_query, to_score = tf.get_variable("query", [width, width]), m.weights(width, scale=0.1)
    shifted_ids = tf.transpose(tf.pad(target, [[0, 0], [1, 0]]))
    shifted = tf.nn.embedding_lookup(m.table("target_words", words, width), shifted_ids)
    previous = tf.TensorArray(tf.float32, tf.shape(shifted)[0]).unstack(shifted)

    def next_input(time: Tensor, output: Tensor, state: Tensor, _: Tensor) -> tuple[Tensor, ...]:
        state = start if output is None else state
        scores = tf.reduce_sum(to_score * tf.tanh(keys + tf.matmul(state, to_query)[:, None]), 2)
        context = tf.matmul(tf.nn.softmax(scores - padding)[:, None], memory)[:, 0]
        inputs = tf.concat([previous.read(time), context], 1)
        return time >= target_lengths, inputs, state, output, None

    states = tf.transpose(tf.nn.raw_rnn(cell, next_input)[0].stack(), [1, 0, 2])
    mask = tf.sequence_mask(target_lengths, dtype=tf.float32)
    losses = cross_entropy(tf, target, tf.layers.dense(states, words))
    loss = tf.reduce_sum(losses * mask) / tf.reduce_sum(mask)
    optimizer = tf.train.AdamOptimizer(1e-3)
    gradients, variables = zip(*optimizer.compute_gradients(loss))
    clipped, _ = tf.clip_by_global_norm(gradients, 5.0)
    return loss, optimizer.apply_gradients(zip(clipped, variables))


def decoder(
    tf: Framework, m: Model, words: int = 16000, width: int = 384, heads: int = 6, blocks: int = 4
) -> Fetches:
    """A Transformer reads a prompt, then adds a word in each round to its keys and values."""
    prompt, count = tf.placeholder(tf.int32, [1, None]), tf.placeholder(tf.int32, [])
    m.draw = lambda rng: {
        prompt: rng.integers(words, size=(1, rng.integers(1, 16))),
        count: rng.integers(8, 40),
    }
    table = m.table("words", words, width, scale=0.02)
    positions = m.table("positions", 64, width)

    def block(x: Tensor, cache: list[Tensor], allowed: Tensor) -> tuple[Tensor, list[Tensor]]:
        projected = tf.layers.dense(layer_norm(tf, x, "before_attention"), 3 * width, name="in")
        queries, *new = (split_heads(tf, each, heads) for each in tf.split(projected, 3, 2))
        cache = [tf.concat(pair, 2) for pair in zip(cache, new)]
        x += tf.layers.dense(attend(tf, queries, cache[0], cache[1], allowed), width, name="out")
        hidden = tf.layers.dense(layer_norm(tf, x, "before_feed_forward"), 4 * width, name="up")
        return x + tf.layers.dense(gelu(tf, hidden), width, name="down"), cache

    def extend(
        ids: Tensor, caches: list[list[Tensor]], text: Tensor, surprisal: Tensor
    ) -> list[Tensor]:
        seen = tf.shape(caches[0][0])[2]
        places = seen + tf.range(tf.shape(ids)[1])
        allowed = tf.cast(places[:, None] >= tf.range(places[-1] + 1), tf.float32)
        x, grown = tf.gather(table, ids) + tf.gather(positions, places), []
        for index, cache in enumerate(caches):
            with tf.variable_scope(f"block_{index}", reuse=tf.AUTO_REUSE):
                x, cache = block(x, cache, allowed)
            grown.append(cache)
        logits = tf.matmul(x[:, -1], table, transpose_b=True)
        word = tf.argmax(logits, 1, output_type=tf.int32)[:, None]
        surprisal -= tf.reduce_max(tf.nn.log_softmax(logits))
        return [word, grown, tf.concat([text, word], 1), surprisal]

    empty = tf.zeros([1, heads, 0, width // heads])
    row, growing = tf.TensorShape([1, None]), tf.TensorShape([1, heads, None, width // heads])
    _, _, text, surprisal = tf.while_loop(
        lambda *_: True,
        extend,
        extend(prompt, [[empty, empty]] * blocks, prompt, tf.zeros([])),
        [row, [[growing, growing]] * blocks, row, tf.TensorShape([])],
        back_prop=False,
        maximum_iterations=count - 1,
    )
    return surprisal / tf.cast(count, tf.float32), text


def sampler(
    tf: Framework, m: Model, words: int = 4000, width: int = 256, longest: int = 60
) -> Fetches:
    """An LSTM draws each word from the likeliest 40, until every sentence has ended."""
    first = tf.placeholder(tf.int32, [None])
    m.draw = lambda rng: {first: rng.integers(words, size=rng.integers(1, 9))}
    tf.set_random_seed(0)
    batch, cell = tf.shape(first)[0], tf.nn.rnn_cell.LSTMCell(width)
    table, to_logits = m.table("words", words, width), tf.get_variable("output", [width, words])

    def sample(
        time: Tensor, word: Tensor, state: Tensor, ended: Tensor, text: Tensor, surprisal: Tensor
    ) -> tuple[Tensor, ...]:
        output, state = cell(tf.gather(table, word), state)
        logits, candidates = tf.nn.top_k(tf.matmul(output, to_logits) / 0.8, 40)
        choice = tf.multinomial(logits, 1, seed=1, output_dtype=tf.int32)[:, 0]
        word = tf.gather_nd(candidates, tf.stack([tf.range(batch), choice], 1))
        word = tf.where(ended, tf.zeros_like(word), word)
        surprisal += tf.reduce_mean(cross_entropy(tf, choice, logits))
        return (
            time + 1,
            word,
            state,
            ended | (word < words // 16),
            text.write(time, word),
            surprisal,
        )

    text = tf.TensorArray(tf.int32, 0, dynamic_size=True)
    time, *_, text, surprisal = tf.while_loop(
        lambda time, word, state, ended, *_: (time < longest) & ~tf.reduce_all(ended),
        sample,
        (0, first, cell.zero_state(batch, tf.float32), first < 0, text, 0.0),
        parallel_iterations=1,  # so that the draws come in one order
        back_prop=False,
    )
    return surprisal / tf.cast(time, tf.float32), text.stack()


def bags(tf: Framework, m: Model, fields: int = 8, rows: int = 200000, width: int = 16) -> Fetches:
    """Fields with any number of ids in each example, even none, which are looked up and pooled."""
    features = [tf.sparse_placeholder(tf.int64, [None, None]) for _ in range(fields)]
    labels = tf.placeholder(tf.int32, [None])

    def draw(rng: np.random.Generator) -> Feeds:
        batch = rng.integers(192, 320)
        feeds = {labels: rng.integers(2, size=batch)}
        for feature in features:
            places = np.argwhere(np.arange(6) < rng.integers(7, size=(batch, 1)))
            ids = rng.zipf(1.2, len(places)) % rows
            feeds[feature] = tf.SparseTensorValue(places, ids, (batch, 6))
        return feeds

    m.draw = draw
    tables = [m.table(f"field_{index}", rows, width) for index in range(fields)]
    pooled = tf.concat(list(map(tf.nn.safe_embedding_lookup_sparse, tables, features)), 1)
    hidden = tf.layers.dense(tf.reshape(pooled, [-1, fields * width]), 64, tf.nn.relu)
    loss = tf.reduce_mean(cross_entropy(tf, labels, tf.layers.dense(hidden, 2)))
    return loss, tf.train.AdagradOptimizer(0.05).minimize(loss)


WORKLOADS: dict[str, Workload] = {
    build.__name__: build
    for build in (sentences, decoder, attention, graphs, images, seq2seq, sampler, bags)
}
