"""A convnet for MNIST in PyTorch. The argument is a folder with the four gzipped IDX files."""

import argparse
import gzip
from pathlib import Path

import torch
from torch import nn


def read(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    def content(name: str, header: int) -> torch.Tensor:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header)

    return content("images-idx3", 16).view(-1, 1, 28, 28), content("labels-idx1", 8).long()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--batch_size", type=int, default=100)
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--dropout", type=float, default=0.25)
parser.add_argument("--seed", type=int, default=1)
settings = parser.parse_args()

images, labels = read(settings.data, "train")
test_images, test_labels = read(settings.data, "t10k")
shuffler = torch.Generator().manual_seed(settings.seed)
torch.manual_seed(settings.seed)
model = nn.Sequential(
    *(nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Flatten(), nn.Linear(7 * 7 * 64, 1024), nn.ReLU(), nn.Dropout(settings.dropout)),
    nn.Linear(1024, 10),
).to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), settings.lr, fused=True)

for epoch in range(1, settings.epochs + 1):
    model.train()
    order = torch.randperm(len(labels), generator=shuffler)
    for batch in order.split(settings.batch_size):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[batch] / 255), labels[batch])
        loss.backward()
        optimizer.step()

    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(part / 255).argmax(1) for part in test_images.split(100)])
    accuracy = (guesses == test_labels).float().mean()
    print(f"epoch {epoch}: loss {loss.item():.4f}, test accuracy {accuracy:.2%}")
