"""The jobs of bench/optimizers.sh. Each names gradwire's flags and the peer's own arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

STEPS = 20
SLOTS = 2
BATCH_SIZE = 100


@dataclass(frozen=True)
class Case:
    flags: str  # gradwire's, but for --lr
    rate: float
    optimizer: str  # of torch.optim, or with "Optimizer" at its end of tf.compat.v1.train
    arguments: Mapping[str, Any] = field(default_factory=dict)
    schedule: str = ""  # of torch.optim.lr_scheduler, or of tf.compat.v1.train
    schedule_arguments: Mapping[str, Any] = field(default_factory=dict)
    warmup_steps: int = 0
    clip_norm: float = 0
    clip_value: float = 0

    @property
    def in_tensorflow(self) -> bool:
        return self.optimizer.endswith("Optimizer")


def _scheduled(flags: str, schedule: str, warmup_steps: int = 0, **arguments: Any) -> Case:
    optimizer = "GradientDescentOptimizer" if schedule.islower() else "SGD"
    return Case(f"lr_schedule={flags}", 0.05, optimizer, {}, schedule, arguments, warmup_steps)


_PENALTIES = {"l1_regularization_strength": 0.002, "l2_regularization_strength": 0.1}
_ADAM = {"betas": (0.8, 0.95), "eps": 1e-4, "weight_decay": 0.1}
_ADAM_FLAGS = "beta1=0.8 beta2=0.95 epsilon=1e-4 weight_decay=0.1"
_ACCUMULATING = "initial_accumulator=0.02 l1=0.002 l2=0.1"

CASES = {
    "sgd": Case("optimizer=sgd", 0.05, "SGD"),
    "sgd-set": Case("optimizer=sgd weight_decay=0.1", 0.05, "SGD", {"weight_decay": 0.1}),
    "momentum": Case("optimizer=momentum", 0.01, "SGD", {"momentum": 0.9}),
    "momentum-set": Case(
        "optimizer=momentum momentum=0.6 weight_decay=0.1",
        0.02,
        "SGD",
        {"momentum": 0.6, "weight_decay": 0.1},
    ),
    "nesterov": Case("optimizer=nesterov", 0.01, "SGD", {"momentum": 0.9, "nesterov": True}),
    "nesterov-set": Case(
        "optimizer=nesterov momentum=0.6 weight_decay=0.1",
        0.02,
        "SGD",
        {"momentum": 0.6, "nesterov": True, "weight_decay": 0.1},
    ),
    "adagrad": Case("optimizer=adagrad", 0.01, "Adagrad"),
    "adagrad-set": Case(
        "optimizer=adagrad initial_accumulator=0.02 epsilon=0.01 weight_decay=0.1",
        0.01,
        "Adagrad",
        {"initial_accumulator_value": 0.02, "eps": 0.01, "weight_decay": 0.1},
    ),
    "adagrad_da": Case("optimizer=adagrad_da", 0.02, "AdagradDAOptimizer"),
    "adagrad_da-set": Case(
        f"optimizer=adagrad-da {_ACCUMULATING}",
        0.01,
        "AdagradDAOptimizer",
        {"initial_gradient_squared_accumulator_value": 0.02, **_PENALTIES},
    ),
    "adadelta": Case("optimizer=adadelta", 1.0, "Adadelta"),
    "adadelta-set": Case(
        "optimizer=adadelta rho=0.8 epsilon=1e-5 weight_decay=0.1",
        0.3,
        "Adadelta",
        {"rho": 0.8, "eps": 1e-5, "weight_decay": 0.1},
    ),
    "rmsprop": Case("optimizer=rmsprop", 0.001, "RMSprop"),
    "rmsprop-set": Case(
        "optimizer=rmsprop rho=0.9 epsilon=1e-4 momentum=0.5 weight_decay=0.1",
        0.001,
        "RMSprop",
        {"alpha": 0.9, "eps": 1e-4, "momentum": 0.5, "weight_decay": 0.1},
    ),
    "adam": Case("optimizer=adam", 0.001, "Adam"),
    "adam-set": Case(f"optimizer=adam {_ADAM_FLAGS}", 0.003, "Adam", _ADAM),
    "adamw": Case("optimizer=adamw", 0.001, "AdamW"),
    "adamw-set": Case(f"optimizer=adamw {_ADAM_FLAGS}", 0.003, "AdamW", _ADAM),
    "ftrl": Case("optimizer=ftrl", 0.02, "FtrlOptimizer"),
    "ftrl-set": Case(
        f"optimizer=ftrl {_ACCUMULATING}",
        0.01,
        "FtrlOptimizer",
        {"initial_accumulator_value": 0.02, **_PENALTIES},
    ),
    "proximal_sgd": Case("optimizer=proximal_sgd", 0.05, "ProximalGradientDescentOptimizer"),
    "proximal_sgd-set": Case(
        "optimizer=proximal_sgd l1=0.002 l2=0.1",
        0.05,
        "ProximalGradientDescentOptimizer",
        _PENALTIES,
    ),
    "proximal_adagrad": Case("optimizer=proximal_adagrad", 0.02, "ProximalAdagradOptimizer"),
    "proximal_adagrad-set": Case(
        f"optimizer=proximal_adagrad {_ACCUMULATING}",
        0.01,
        "ProximalAdagradOptimizer",
        {"initial_accumulator_value": 0.02, **_PENALTIES},
    ),
    "clip_norm": Case("clip_norm=1.2", 0.05, "SGD", clip_norm=1.2),
    "clip_value": Case("clip_value=0.01", 0.05, "SGD", clip_value=0.01),
    "clip-both": Case("clip_norm=1 clip_value=0.02", 0.05, "SGD", clip_norm=1, clip_value=0.02),
    "step": _scheduled("step lr_steps=6 lr_gamma=0.5", "StepLR", step_size=6, gamma=0.5),
    "multistep": _scheduled("multistep lr_milestones=4:15", "MultiStepLR", milestones=[4, 15]),
    "exponential": _scheduled("exponential lr_steps=1 lr_gamma=0.9", "ExponentialLR", gamma=0.9),
    "staircase": _scheduled(
        "exponential lr_steps=7 lr_gamma=0.6 lr_staircase=true",
        "exponential_decay",
        decay_steps=7,
        decay_rate=0.6,
        staircase=True,
    ),
    "inverse": _scheduled(
        "inverse lr_steps=4 lr_gamma=0.7", "inverse_time_decay", decay_steps=4, decay_rate=0.7
    ),
    "polynomial": _scheduled(
        "polynomial lr_power=2 lr_end=0.01",
        "polynomial_decay",
        decay_steps=STEPS,
        end_learning_rate=0.01,
        power=2,
    ),
    "cosine": _scheduled("cosine lr_end=0.01", "CosineAnnealingLR", T_max=STEPS, eta_min=0.01),
    "warmup": _scheduled("cosine warmup_steps=5", "CosineAnnealingLR", 5, T_max=STEPS - 5),
}
