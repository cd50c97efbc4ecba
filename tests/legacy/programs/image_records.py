"""Writes images to a TFRecord file, then reads, decodes and reshapes them."""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(13)
pixels = tf.placeholder(tf.uint8, [6, 6, 3])
png = tf.image.encode_png(pixels)


def _bytes(value):
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=[tf.compat.as_bytes(value)]))


with tf.Session() as sess, tf.python_io.TFRecordWriter("images.tfrecords") as writer:
    for label in range(4):
        image = rng.randint(256, size=(6, 6, 3)).astype(np.uint8)
        feature = {
            "raw": _bytes(image.tobytes()),
            "png": _bytes(sess.run(png, {pixels: image})),
            "name": _bytes("image-%d" % label),
            "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
        }
        example = tf.train.Example(features=tf.train.Features(feature=feature))
        writer.write(example.SerializeToString())
print(sum(1 for _ in tf.python_io.tf_record_iterator("images.tfrecords")), "records")

queue = tf.train.string_input_producer(tf.train.match_filenames_once("*.tfrecords"))
wanted = {name: tf.FixedLenFeature([], tf.string) for name in ("raw", "png", "name")}
wanted["label"] = tf.FixedLenFeature([], tf.int64)
parsed = tf.parse_single_example(tf.TFRecordReader().read(queue)[1], features=wanted)
raw = tf.reshape(tf.decode_raw(parsed["raw"], tf.uint8), [6, 6, 3])
same = tf.reduce_all(tf.equal(raw, tf.image.decode_image(parsed["png"], channels=3)))
image = tf.image.resize_images(tf.image.convert_image_dtype(raw, tf.float32), [9, 9])
image = tf.image.resize_image_with_crop_or_pad(tf.image.flip_left_right(image), 7, 7)
grey = tf.image.rgb_to_grayscale(tf.image.adjust_contrast(image, 1.5))
roughness = tf.image.total_variation(grey)

with tf.Session() as sess:
    tf.local_variables_initializer().run()
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(coord=coord)
    for _ in range(5):
        name, *rest = sess.run([parsed["name"], parsed["label"], same, roughness])
        print(tf.compat.as_str(name), *rest)
    coord.request_stop()
    coord.join(threads)
