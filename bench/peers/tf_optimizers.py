"""Trains logreg with TensorFlow's optimizers. Usage: FOLDER CASE...; see bench/optimizers.py."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bench.optimizer_cases import CASES, Case

v1 = tf.compat.v1


def train(case: Case, start: Any) -> Any:
    with tf.Graph().as_default():
        variables = {name: tf.Variable(start[name]) for name in ("weight", "bias")}
        images, labels = v1.placeholder(tf.float32), v1.placeholder(tf.int64, [None])
        logits = tf.matmul(images, variables["weight"], transpose_b=True) + variables["bias"]
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

        step = v1.train.create_global_step()
        rate = case.rate
        if case.schedule:
            rate = getattr(v1.train, case.schedule)(rate, step, **case.schedule_arguments)
        counted = {"global_step": step} if case.optimizer == "AdagradDAOptimizer" else {}
        optimizer = getattr(v1.train, case.optimizer)(rate, **counted, **case.arguments)
        update = optimizer.minimize(loss, global_step=step, var_list=list(variables.values()))

        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            for batch in zip(start["images"], start["labels"], strict=True):
                session.run(update, dict(zip((images, labels), batch, strict=True)))
            return session.run(variables)


def main(folder: Path, names: list[str]) -> None:
    v1.disable_eager_execution()
    start = dict(np.load(folder / "start.npz"))
    for name in names:
        np.savez(folder / f"{name}.npz", **train(CASES[name], start))
    (folder / "version").write_text(tf.__version__)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
