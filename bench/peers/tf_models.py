"""gradwire's built-in models as TensorFlow 1 graphs. Each function returns the logits."""

import tensorflow.compat.v1 as tf


def _weight_and_bias(*shape: int) -> tuple[tf.Variable, tf.Variable]:
    he_normal = tf.variance_scaling_initializer(2.0, distribution="untruncated_normal")
    return tf.Variable(he_normal(shape)), tf.Variable(tf.zeros(shape[-1]))


def _dense(inputs: tf.Tensor, width: int) -> tf.Tensor:
    weight, bias = _weight_and_bias(int(inputs.shape[-1]), width)
    return tf.nn.bias_add(tf.matmul(inputs, weight), bias)


def _conv_relu(inputs: tf.Tensor, filters: int, size: int, stride: int = 1) -> tf.Tensor:
    weight, bias = _weight_and_bias(size, size, int(inputs.shape[-1]), filters)
    # SAME is torchvision's padding for every layer but the strided one.
    padding = "SAME" if stride == 1 else [[0, 0], [2, 2], [2, 2], [0, 0]]
    return tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(inputs, weight, stride, padding), bias))


def _pool(inputs: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool2d(inputs, ksize=3, strides=2, padding="VALID")


def logreg(inputs: tf.Tensor, classes: int) -> tf.Tensor:
    return _dense(inputs, classes)


def alexnet(images: tf.Tensor, classes: int) -> tf.Tensor:
    hidden = _pool(_conv_relu(images, 64, size=11, stride=4))
    hidden = _pool(_conv_relu(hidden, 192, size=5))
    for filters in (384, 256, 256):
        hidden = _conv_relu(hidden, filters, size=3)
    hidden = tf.reshape(_pool(hidden), [int(images.shape[0]), 6 * 6 * 256])
    for width in (4096, 4096):
        hidden = tf.nn.relu(_dense(tf.nn.dropout(hidden, rate=0.5), width))
    return _dense(hidden, classes)


MODELS = {"logreg": logreg, "alexnet": alexnet}
