"""Where the benchmarks' data is."""

import os
from pathlib import Path

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def local_mnist() -> Path | None:
    """The copy of MNIST in $GRADWIRE_TEST_DATA, if there is one."""
    test_data = os.environ.get("GRADWIRE_TEST_DATA")
    if test_data and (folder := Path(test_data) / "mnist").is_dir():
        return folder
    return None


def local_cifar_jpeg() -> Path | None:
    """The archive of CIFAR-10 as JPEG files in $GRADWIRE_TEST_DATA, if there is one."""
    test_data = os.environ.get("GRADWIRE_TEST_DATA")
    if test_data and (archive := Path(test_data) / "cifar10-jpeg.tar.xz").is_file():
        return archive
    return None
