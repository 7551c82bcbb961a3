"""Weights and data files for staging runs."""

import json
import struct

import numpy as np


def read_weights(path):
    content = path.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    header.pop("__metadata__", None)
    data = memoryview(content)[8 + length :]
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in header.items()
    }


def write_weights(path, tensors):
    header, offset = {}, 0
    for name, values in tensors.items():
        offsets = [offset, offset := offset + 4 * values.size]
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for values in tensors.values():
            file.write(values.astype("<f4").tobytes())
    return path


def write_idx(folder, prefix, images, labels):
    folder.mkdir(exist_ok=True)
    for name, values in ("images-idx3", images), ("labels-idx1", labels):
        header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
        (folder / f"{prefix}-{name}-ubyte").write_bytes(header + values.astype("u1").tobytes())
