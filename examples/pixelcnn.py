"""A small PixelCNN in plain PyTorch. Three marked lines are its whole likelihood.

It learns scikit-learn's 8 × 8 digits, or with `--mnist DIR` MNIST, which is kept in that folder.
"""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn
from tqdm import trange

from cb_ppl.core import bits_per_dim
from cb_ppl.torch import Head

WIDTH, BATCH, RATE = 32, 16, 8e-3


class CausalConv(nn.Conv2d):
    """Sees the rows above, and the pixels to the left; with `own`, the pixel's own features too."""

    def __init__(self, inputs, reach, dilation=1, own=True):
        size = reach + 1, 2 * reach + 1
        super().__init__(inputs, WIDTH, size, padding=reach * dilation, dilation=dilation)
        self.register_buffer("visible", torch.ones(size))
        self.visible[-1, reach + own :] = 0

    def forward(self, x):
        weight = self.weight * self.visible
        output = nn.functional.conv2d(x, weight, self.bias, 1, self.padding, self.dilation)
        return output[:, :, : x.shape[2]]


class PixelCNN(nn.Module):
    def __init__(self, outputs, levels, size):
        super().__init__()
        # Beside its brightness, each level has features of its own: scanners favour some levels.
        self.levels = nn.Parameter(0.1 * torch.randn(levels, 6))
        self.levels.data[:, 0] = torch.linspace(0, 3, levels)
        self.first = CausalConv(6, reach=3, own=False)
        self.places = nn.Parameter(torch.zeros(WIDTH, *size))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.SiLU(), CausalConv(WIDTH, 1, dilation), nn.SiLU(), nn.Conv2d(WIDTH, WIDTH, 1)
            )
            for dilation in (1, 2, 1, 2)
        )
        self.last = nn.Sequential(nn.SiLU(), nn.Conv2d(WIDTH, outputs, 1, bias=False))

    def forward(self, x):
        level = (x[:, 0] * (len(self.levels) - 1)).round().long()
        features = nn.functional.embedding(level, self.levels).movedim(-1, 1)
        features = self.first(features) + self.places
        for block in self.blocks:
            features = features + block(features)
        return self.last(features)


def images(mnist_folder):
    """For training and for testing, each of shape (items, 1, height, width), and their levels."""
    if mnist_folder is None:
        digits = torch.tensor(load_digits().images[:, None] / 16, dtype=torch.float32)
        return digits[:1500], digits[1500:], 17
    from torchvision.datasets import MNIST

    parts = (MNIST(mnist_folder, train, download=True) for train in (True, False))
    return *(part.data[:, None] / 255 for part in parts), 256


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mnist", metavar="DIR")
parser.add_argument("--steps", type=int, help="10,000 for MNIST, and 200 for the digits")
options = parser.parse_args()
steps = options.steps or (10_000 if options.mnist else 200)
torch.manual_seed(0)
train, test, levels = images(options.mnist)

head = Head("cb", components=3, levels=levels, cells="learned").start_from(train)  # 1
network = PixelCNN(head.outputs, levels, train.shape[2:])  # 2


def bits(x):
    log_prob = head(network(x)).log_prob(x)  # 3
    return bits_per_dim(log_prob.sum(), x.numel())


network.to(memory_format=torch.channels_last)
weights = [*network.parameters(), *head.parameters()]
adam = torch.optim.AdamW(weights, RATE, betas=(0.9, 0.99), fused=True)
schedule = torch.optim.lr_scheduler.OneCycleLR(
    adam, RATE, steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
)
with torch.no_grad():
    untrained = bits(test[:1000])
for _ in trange(steps, disable=None):
    adam.zero_grad()
    bits(train[torch.randint(len(train), (BATCH,))]).backward()
    nn.utils.clip_grad_norm_(weights, 1.0)
    adam.step()
    schedule.step()

with torch.no_grad():
    trained = sum(bits(x) * len(x) for x in test.split(100)) / len(test)
print(f"at the start: {untrained:.3f} bits per dimension")
print(f"on the test images: {trained:.3f} bits per dimension")
