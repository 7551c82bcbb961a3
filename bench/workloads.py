"""The work that the speed benchmark times. gradwire and the peers both read it from here."""

from dataclasses import dataclass

CORES = 2


@dataclass(frozen=True)
class Recipe:
    """A model and its SGD settings. The batch is one worker's."""

    model: str
    batch_size: int
    classes: int
    lr: float
    momentum: float


@dataclass(frozen=True)
class Workload:
    """A step is one batch for each worker, in every mode."""

    recipe: Recipe
    mode: str
    warm_up_steps: int
    timed_steps: int

    @property
    def workers(self) -> int:
        return 1 if self.mode == "single" else CORES


@dataclass(frozen=True)
class DeviceWorkload:
    """The GPU check's AlexNet in one process. The rest of its recipe is ALEXNET's."""

    device: str
    batch_size: int
    image_size: int
    warm_up_steps: int
    timed_steps: int
    tf32: bool = False

    @property
    def precision(self) -> str:
        return "TF32" if self.tf32 else "fp32"


@dataclass(frozen=True)
class ModelTarget:
    """A built-in model on its own recipe, and the accuracy in percent that PyTorch reaches."""

    steps: int
    accuracy: float
    tolerance: float
    batch_size: int = 100  # one worker's
    warm_up_steps: int = 5
    timed_steps: int = 20


MODEL_TARGETS = {
    "mnist_cnn": ModelTarget(steps=300, accuracy=98.3, tolerance=1),  # one epoch
    "cifar10": ModelTarget(steps=1000, accuracy=63.9, tolerance=3),
}

ALEXNET = Recipe("alexnet", batch_size=32, classes=1000, lr=0.001, momentum=0.9)
LOGREG = Recipe("logreg", batch_size=100, classes=10, lr=0.01, momentum=0.0)

WORKLOADS = {
    "alexnet-single": Workload(ALEXNET, "single", warm_up_steps=2, timed_steps=6),
    "alexnet-sync": Workload(ALEXNET, "sync", warm_up_steps=2, timed_steps=6),
    "logreg-single": Workload(LOGREG, "single", warm_up_steps=600, timed_steps=6000),
    "logreg-sync": Workload(LOGREG, "sync", warm_up_steps=300, timed_steps=1800),
    "logreg-async": Workload(LOGREG, "async", warm_up_steps=300, timed_steps=1800),
}
