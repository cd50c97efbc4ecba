"""A bag-of-words model that turns text into ids with look-up tables."""

import tensorflow as tf

tf.set_random_seed(21)
with tf.gfile.Open("vocab.txt", "w") as file:
    file.write("good\nbad\nfilm\nplot\n")
with tf.gfile.Open("reviews.txt", "w") as file:
    file.write("pos\tGood film\nneg\tbad plot, bad acting\npos\tgood good plot\nneg\tdull film\n")

words = tf.contrib.lookup.index_table_from_file("vocab.txt", num_oov_buckets=2)
classes = tf.contrib.lookup.HashTable(
    tf.contrib.lookup.KeyValueTensorInitializer(["neg", "pos"], [0.0, 1.0]), default_value=-1.0
)
names = tf.contrib.lookup.index_to_string_table_from_tensor(["neg", "pos"])


def parse(line):
    fields = tf.string_split([line], delimiter="\t").values
    text = tf.regex_replace(tf.strings.lower(fields[1]), "[^a-z ]", "")
    return words.lookup(tf.string_split([text]).values), classes.lookup(fields[0])


dataset = tf.data.TextLineDataset("reviews.txt").map(parse).repeat()
dataset = dataset.padded_batch(4, ([None], []), (tf.constant(-1, tf.int64), 0.0))
iterator = dataset.make_initializable_iterator()
ids, labels = iterator.get_next()
bags = tf.reduce_sum(tf.one_hot(ids, 6), 1)
chance = tf.sigmoid(tf.layers.dense(bags, 1))[:, 0]
loss = tf.losses.log_loss(labels, chance)
train_op = tf.train.ProximalAdagradOptimizer(0.5).minimize(loss)

with tf.Session() as sess:
    sess.run([tf.global_variables_initializer(), tf.tables_initializer()])
    sess.run(iterator.initializer)
    print(*sess.run([ids, words.size()]))
    for _ in range(5):
        print(sess.run([loss, train_op])[0])
    print(sess.run(names.lookup(tf.to_int64(tf.round(chance)))))
