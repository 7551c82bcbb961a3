"""Two ranks. One loads gradwire before TensorFlow, the other after."""

from checking import raises, run_checks

import gradwire

RANK = gradwire.rank()
if RANK == 0:
    gradwire.init()

import keras  # noqa: E402
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402
from numpy.testing import assert_allclose  # noqa: E402


# First, since the steps that it logs are counts of exchanges.
def check_fit_equals_one_process_and_callbacks_see_the_mean():
    def compiled(seed):
        keras.utils.set_random_seed(seed)
        layers = keras.Input([2]), keras.layers.Embedding(5, 3), keras.layers.Flatten()
        model = keras.Sequential([*layers, keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1, global_clipnorm=0.5), "mse")
        return model

    random = np.random.default_rng(0)
    data = random.integers(5, size=(24, 2)), random.normal(3, size=(24, 1))
    model, twin = gradwire.keras.distribute(compiled(RANK), log_every=2), compiled(0)
    # One process would take the norm over an Embedding's rows before adding equal ones up.
    apply = twin.optimizer.apply
    twin.optimizer.apply = lambda grads, to: apply(list(map(tf.convert_to_tensor, grads)), to)
    mine = gradwire.shard(data)
    history = model.fit(*mine, 4, 2, verbose=0, shuffle=False, validation_data=mine).history
    expected = twin.fit(*data, 8, 2, verbose=0, shuffle=False).history
    assert_allclose(history["loss"], expected["loss"], rtol=1e-5)
    for weights, twins in zip(model.get_weights(), twin.get_weights(), strict=True):
        assert_allclose(weights, twins, atol=1e-6)
    model.save(f"{RANK}.keras")
    assert int(keras.saving.load_model(f"{RANK}.keras").optimizer.iterations) == 6


def check_pairs_are_reduced_eagerly_and_in_a_function():
    variables = [tf.Variable([1.0, 2.0]), tf.Variable(1.0), tf.Variable(3, dtype=tf.bfloat16)]

    def gradients(scale):
        with tf.GradientTape() as tape:
            loss = scale * (tf.reduce_sum(variables[0] ** 2) + tf.cast(variables[2], tf.float32))
        pairs = gradwire.grads_reduce(zip(tape.gradient(loss, variables), variables, strict=True))
        assert all(pair[1] is variable for pair, variable in zip(pairs, variables, strict=True))
        assert pairs[0][0].shape == [2]
        return [gradient for gradient, _ in pairs]

    for function in (gradients, tf.function(gradients)):
        first, second = (function(tf.constant(scale * RANK)) for scale in (2.0, 4.0))
        assert (first[0].numpy().tolist(), second[0].numpy().tolist()) == ([2, 4], [4, 8])
        assert (first[1], float(first[2]), first[2].dtype) == (None, 1, tf.bfloat16)


def check_integers_sparse_and_ragged_are_refused():
    for wrong, words in (
        (tf.constant([1]), "of int32"),
        (tf.IndexedSlices(tf.ones([1, 2]), tf.constant([0])), "IndexedSlices"),
        (tf.sparse.from_dense([1.0]), "SparseTensor"),
        (tf.ragged.constant([[1.0], []]), "RaggedTensor"),
    ):
        with raises(TypeError, words):
            gradwire.grads_reduce([wrong])


def check_tensors_and_variables_are_broadcast():
    variable = tf.Variable([RANK, 5])
    tensor, _ = gradwire.broadcast([tf.constant(RANK == 1), variable], root=1)
    assert (bool(tensor), variable.numpy().tolist()) == (True, [1, 5])


def check_data_sets_are_sharded_evenly():
    five = tf.data.Dataset.range(5)
    for data in (five, five.filter(lambda _: True), tf.range(5)):
        assert [int(x) for x in gradwire.shard(data)] == [RANK, RANK + 2]


run_checks(globals())
