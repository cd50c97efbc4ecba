"""Saves a model, restores it by its meta graph, freezes it and exports it."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import graph_util
from tensorflow.python.platform import gfile
from tensorflow.python.saved_model import signature_constants, tag_constants

tf.set_random_seed(14)
inputs = np.random.RandomState(14).rand(8, 3)
x = tf.placeholder(tf.float32, [None, 3], name="x")
y = tf.identity(tf.layers.dense(tf.layers.dense(x, 4, tf.tanh), 1), name="y")
global_step = tf.train.get_or_create_global_step()
loss = tf.reduce_mean(tf.square(y - x[:, :1]), name="loss")
tf.add_to_collection("train", tf.train.AdamOptimizer(0.05).minimize(loss, global_step))
saver = tf.train.Saver(max_to_keep=2)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(3):
        sess.run(tf.get_collection("train"), {x: inputs})
        print(saver.save(sess, "./model/net.ckpt", global_step=global_step))

tf.reset_default_graph()
state = tf.train.get_checkpoint_state("./model")
print(len(state.all_model_checkpoint_paths), state.model_checkpoint_path.split("-")[-1])
print(sorted(tf.train.NewCheckpointReader(state.model_checkpoint_path).get_variable_to_shape_map()))
with tf.Session() as sess:
    saver = tf.train.import_meta_graph(state.model_checkpoint_path + ".meta")
    saver.restore(sess, tf.train.latest_checkpoint("./model"))
    for _ in range(3):
        print(sess.run(["loss:0", tf.get_collection("train")[0]], {"x:0": inputs})[0])
    frozen = graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"])
    with gfile.FastGFile("frozen.pb", mode="wb") as file:
        file.write(frozen.SerializeToString())
    info = lambda name: tf.saved_model.utils.build_tensor_info(sess.graph.get_tensor_by_name(name))  # noqa: E731
    signature = tf.saved_model.signature_def_utils.build_signature_def(
        {"in": info("x:0")}, {"out": info("y:0")}, signature_constants.PREDICT_METHOD_NAME
    )
    builder = tf.saved_model.builder.SavedModelBuilder("export")
    builder.add_meta_graph_and_variables(sess, [tag_constants.SERVING], {"predict": signature})
    builder.save()

with tf.Session(graph=tf.Graph()) as sess, tf.gfile.GFile("frozen.pb", "rb") as file:
    graph_def = tf.GraphDef()
    graph_def.ParseFromString(file.read())
    (output,) = tf.import_graph_def(graph_def, name="", return_elements=["y:0"])
    print(sess.run(output, {"x:0": inputs[:2]}))
with tf.Session(graph=tf.Graph()) as sess:
    found = tf.saved_model.loader.load(sess, ["serve"], "export").signature_def["predict"]
    print(sess.run(found.outputs["out"].name, {found.inputs["in"].name: inputs[:2]}))
