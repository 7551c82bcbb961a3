"""A convnet for MNIST in Keras. The argument is a folder with the four gzipped IDX files."""

import argparse
import gzip
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import gradwire


def read(folder: Path, split: str) -> tuple[Any, Any]:
    def content(name: str, header: int) -> Any:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    return content("images-idx3", 16).reshape(-1, 28, 28, 1), content("labels-idx1", 8)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--batch_size", type=int, default=100)
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--dropout", type=float, default=0.25)
parser.add_argument("--seed", type=int, default=1)
settings = gradwire.config(**vars(parser.parse_args()))

train = gradwire.shard(read(settings.data, "train"))
test = read(settings.data, "t10k")
keras.utils.set_random_seed(settings.seed)
model = keras.Sequential(
    [
        *(keras.Input((28, 28, 1)), layers.Rescaling(1 / 255)),
        *(layers.Conv2D(32, 5, padding="same", activation="relu"), layers.MaxPool2D()),
        *(layers.Conv2D(64, 5, padding="same", activation="relu"), layers.MaxPool2D()),
        *(layers.Flatten(), layers.Dense(1024, "relu"), layers.Dropout(settings.dropout)),
        layers.Dense(10, "softmax"),
    ]
)
optimizer = keras.optimizers.Adam(settings.lr)
model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
gradwire.keras.distribute(model)
model.fit(*train, settings.batch_size, settings.epochs, verbose=2)

loss, accuracy = model.evaluate(*test, batch_size=100, verbose=0)
print(f"test loss {loss:.4f}, test accuracy {accuracy:.2%}")
gradwire.log(test_loss=loss, test_accuracy=accuracy)
