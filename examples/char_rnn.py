"""An LSTM learns a speech one character at a time, then recites it from its first words.

python examples/char_rnn.py
"""

import numpy as np

import tfmini as tf

# The opening of Abraham Lincoln's Gettysburg Address (1863), which is in the public domain.
TEXT = (
    "Four score and seven years ago our fathers brought forth on this continent, a new nation, "
    "conceived in Liberty, and dedicated to the proposition that all men are created equal. "
    "Now we are engaged in a great civil war, testing whether that nation, or any nation so "
    "conceived and so dedicated, can long endure."
)
ALPHABET = sorted(set(TEXT))
CODES = np.array([ALPHABET.index(character) for character in TEXT], np.int32)
BATCH, WINDOW, UNITS, STEPS = 16, 32, 64, 300
PROMPT, RECITED = 10, 80


def main() -> None:
    tf.set_random_seed(1)
    cell = tf.nn.rnn_cell.LSTMCell(UNITS)
    embedding = tf.get_variable("embedding", [len(ALPHABET), 16])
    to_logits = tf.layers.Dense(len(ALPHABET))

    def read(codes: tf.Tensor) -> tuple[tf.Tensor, tf.nn.rnn_cell.LSTMStateTuple]:
        inputs = tf.nn.embedding_lookup(embedding, codes)
        outputs, state = tf.nn.dynamic_rnn(cell, inputs, dtype=tf.float32)
        return to_logits(outputs), state

    windows = tf.placeholder(tf.int32, [BATCH, WINDOW + 1])
    logits, _ = read(windows[:, :-1])
    loss = tf.losses.sparse_softmax_cross_entropy(windows[:, 1:], logits)
    train = tf.train.AdamOptimizer(0.02).minimize(loss)

    # The recital is a loop in the graph, in which each guess is the next input.
    def guess(last: tuple[tf.Tensor, object], _: tf.Tensor) -> tuple[tf.Tensor, object]:
        output, state = cell(tf.nn.embedding_lookup(embedding, last[0]), last[1])
        return tf.argmax(to_logits(output), 1, output_type=tf.int32), state

    _, primed = read(tf.constant(CODES[None, : PROMPT - 1]))
    recital, _ = tf.scan(guess, tf.range(RECITED), (CODES[PROMPT - 1 : PROMPT], primed))

    # The text wraps round, so that its opening is seen as often as the rest.
    starts = np.random.default_rng(1).integers(len(TEXT), size=(STEPS, BATCH, 1))
    batches = CODES.take(starts + np.arange(WINDOW + 1), mode="wrap")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step, batch in enumerate(batches, 1):
            value, _ = session.run([loss, train], {windows: batch})
            if step % 50 == 0:
                print(f"step {step}: loss {value:.3f}")
        print(TEXT[:PROMPT] + "".join(ALPHABET[code] for code in session.run(recital)[:, 0]))


if __name__ == "__main__":
    main()
