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


X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")


def small(seed, *layers, optimizer=None):
    keras.utils.set_random_seed(seed)
    model = keras.Sequential([keras.Input([3]), *layers, keras.layers.Dense(1)])
    model.compile(optimizer or keras.optimizers.Adam(0.1), "mse")
    return model


def fit(model, data, epochs, *callbacks):
    """In one step for each epoch."""
    return model.fit(data, data[:, :1], len(data), epochs, verbose=0, callbacks=list(callbacks))


def assert_same(model, weights):
    for ours, theirs in zip(model.get_weights(), weights, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def check_every_optimizer_of_a_training_step_gets_the_mean():
    def two_optimizers(seed):
        outside = keras.optimizers.SGD(0.1)

        class Own(keras.Model):
            def train_step(self, data):
                for optimizer, weight in zip((self.own, outside), self.net.weights, strict=True):
                    with tf.GradientTape() as tape:
                        loss = tf.reduce_mean((self.net(data[0]) - data[1]) ** 2)
                    optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])
                return {"loss": loss}

        model = Own()
        model.net, model.own, model.built = small(seed), keras.optimizers.SGD(0.2), True
        model.compile()
        return model

    model, twin = gradwire.keras.distribute(two_optimizers(RANK)), two_optimizers(0)
    fit(model, gradwire.shard(X), 3)
    fit(twin, X, 3)
    assert_same(model, twin.get_weights())


def check_every_rank_goes_on_from_rank_0s_backup():
    class Crash(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 2:
                raise InterruptedError("crash")

    def backup():
        return [keras.callbacks.BackupAndRestore("backup")] if RANK == 0 else []

    with raises(InterruptedError, "crash"):
        fit(gradwire.keras.distribute(small(RANK)), gradwire.shard(X), 4, Crash(), *backup())
    model, twin = gradwire.keras.distribute(small(RANK + 5)), small(0)
    assert fit(model, gradwire.shard(X), 4, *backup()).epoch == [2, 3]
    fit(twin, X, 4)
    assert_same(model, twin.get_weights())


def check_statistics_end_as_rank_0s_and_a_single_batch_is_distributed_too():
    mine = gradwire.shard(X)
    model = gradwire.keras.distribute(small(RANK, keras.layers.BatchNormalization(momentum=0.5)))
    model.train_on_batch(mine, mine[:, :1])
    kernel = model.get_weights()[-2]
    assert_allclose(gradwire.broadcast(kernel.copy()), kernel, rtol=0)
    fit(model, mine, 1)
    assert_allclose(model.layers[0].moving_mean.numpy(), 0.75 * X[::2].mean(0), atol=1e-6)


def check_a_shuffle_before_sharding_needs_a_seed():
    tf.random.set_seed(None)
    with raises(ValueError, "shuffled without a seed"):
        gradwire.shard(tf.data.Dataset.range(6).shuffle(6).batch(1))
    assert len(list(gradwire.shard(tf.data.Dataset.range(6).shuffle(6, seed=0)))) == 3


# Last, since it ends the job.
def check_a_callback_that_parts_the_ranks_is_an_error():
    model = gradwire.keras.distribute(small(0, optimizer=keras.optimizers.SGD(0.1)))
    bias = model.weights[1]
    edit = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: bias.assign(bias + RANK))
    with raises(gradwire.ClientError, "different values of '.*/bias' at the end"):
        fit(model, gradwire.shard(X), 1, edit)


run_checks(globals())
