"""gradwire's built-in models in PyTorch."""

import torch


def make_model(name: str, classes: int, dropout: float) -> torch.nn.Module:
    """Its tensors have gradwire's names."""
    if name == "logreg":
        return torch.nn.Linear(28 * 28, classes)

    # Imported late: it takes seconds, which logreg's many short runs can do without.
    import torchvision

    return _initialised(torchvision.models.alexnet(num_classes=classes, dropout=dropout))


def plain_alexnet(image_size: int, classes: int, dropout: float) -> torch.nn.Module:
    """Needs no torchvision and has none of its names. Like gradwire's, it has no average pool."""
    nn = torch.nn
    relu, pool = nn.ReLU(inplace=True), nn.MaxPool2d(3, stride=2)
    features = nn.Sequential(
        *(nn.Conv2d(3, 64, 11, stride=4, padding=2), relu, pool),
        *(nn.Conv2d(64, 192, 5, padding=2), relu, pool),
        *(nn.Conv2d(192, 384, 3, padding=1), relu),
        *(nn.Conv2d(384, 256, 3, padding=1), relu),
        *(nn.Conv2d(256, 256, 3, padding=1), relu, pool),
        nn.Flatten(),
    )
    side = (image_size - 31) // 32
    classifier = nn.Sequential(
        *(nn.Dropout(dropout), nn.Linear(256 * side * side, 4096), relu),
        *(nn.Dropout(dropout), nn.Linear(4096, 4096), relu),
        nn.Linear(4096, classes),
    )
    return _initialised(nn.Sequential(features, classifier))


def _initialised(model: torch.nn.Module) -> torch.nn.Module:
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
