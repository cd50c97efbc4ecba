"""Logistic regression fed from a CSV file by queue runners."""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(12)
with open("people.csv", "w") as file:
    file.write("age,fare,sex,lived\n")
    for _ in range(30):
        age, fare = rng.rand(2)
        file.write("%.3f,%.3f,%s,%d\n" % (age, fare, rng.choice(["m", "f"]), fare > age))

names = tf.train.string_input_producer(["people.csv"], num_epochs=2, shuffle=False)
key, line = tf.TextLineReader(skip_header_lines=1).read(names)
columns = tf.decode_csv(line, record_defaults=[[0.0], [0.0], [""], [0]])
age, fare, sex, lived = tf.train.batch(columns, batch_size=8, allow_smaller_final_batch=True)
features = tf.transpose(tf.stack([age, fare, tf.to_float(tf.equal(sex, ["f"]))]))
W = tf.Variable(tf.zeros([3, 1]))
logits = tf.squeeze(tf.matmul(features, W), [1])
loss = tf.reduce_mean(
    tf.nn.sigmoid_cross_entropy_with_logits(labels=tf.to_float(lived), logits=logits)
)
train_op = tf.train.FtrlOptimizer(0.5, l1_regularization_strength=0.001).minimize(loss)

with tf.Session() as sess:
    sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess=sess, coord=coord)
    try:
        while not coord.should_stop():
            print("loss:", sess.run([loss, train_op])[0])
    except tf.errors.OutOfRangeError:
        print("Done training", W.eval().ravel())
    finally:
        coord.request_stop()
    coord.join(threads)
