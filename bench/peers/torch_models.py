"""gradwire's built-in models in PyTorch, with the same tensor names."""

import torch


def make_model(name: str, classes: int, dropout: float) -> torch.nn.Module:
    if name == "logreg":
        return torch.nn.Linear(28 * 28, classes)

    # Imported late: it takes seconds, which logreg's many short runs can do without.
    import torchvision

    model = torchvision.models.alexnet(num_classes=classes, dropout=dropout)
    for parameter in model.parameters():
        if parameter.dim() > 1:
            torch.nn.init.kaiming_normal_(parameter, nonlinearity="relu")
    return model


def train_step(
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    inputs: torch.Tensor,
    labels: torch.Tensor,
) -> None:
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
