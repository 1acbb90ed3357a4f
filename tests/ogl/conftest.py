import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn


@pytest.fixture(scope="session")
def real_gradients():
    """Each weight's gradients, one in a row, over 300 steps of a small convolutional network on handwritten digits."""
    digits = load_digits()
    images, labels = torch.tensor(digits.images).float()[:, None] / 16, torch.tensor(digits.target)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        stem = [nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()]
        body = [nn.Conv2d(8, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 1), nn.ReLU()]
        model = nn.Sequential(*stem, *body, nn.Flatten(), nn.Linear(144, 10))
        batches = torch.randint(len(labels), (300, 32))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    history = {weight: [] for weight in model.parameters() if weight.ndim > 1}
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        for weight, gradients in history.items():
            gradients.append(weight.grad.clone())
        optimizer.step()
    return [torch.stack(gradients) for gradients in history.values()]
