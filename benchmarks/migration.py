"""From a Bernoulli VAE to a continuous Bernoulli one, a line at a time, on MNIST's test set.

The networks are those of PyTorch's own example: one hidden layer of 400, and 20 latents.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cb_ppl.core import bits_per_dim, dequantize, mean, output_bias, sinh_link
from cb_ppl.torch import cb_loss_with_logits

from .timing import mnist

STEPS = ["Bernoulli loss", "CB loss", "dequantize", "sinh_link", "output_bias", "levels=256"]
EPOCHS = 8


def measure(done: list[str]) -> tuple[float, ...]:
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 40))
    decoder = nn.Sequential(nn.Linear(20, 400), nn.ReLU(), last := nn.Linear(400, 784))
    link = sinh_link if "sinh_link" in done else nn.Identity()
    if "output_bias" in done:
        last.bias.data = output_bias(training.mean(dim=0), levels=256)

    def forward(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        loc, log_scale = encoder(x).chunk(2, dim=-1)
        kl = (loc**2 + (2 * log_scale).exp() - 1 - 2 * log_scale).sum() / 2
        return link(decoder(loc + log_scale.exp() * torch.randn_like(loc))), kl, loc

    def loss(logits: Tensor, x: Tensor) -> Tensor:
        if "CB loss" not in done:
            return binary_cross_entropy_with_logits(logits, x, reduction="sum")
        if "levels=256" in done:
            return cb_loss_with_logits(logits, x, reduction="sum", levels=256)
        return cb_loss_with_logits(
            logits, dequantize(x) if "dequantize" in done else x, None, "sum"
        )

    adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-3, fused=True)
    for _ in range(EPOCHS):
        for x in training[torch.randperm(len(training))].split(128):
            logits, kl, _ = forward(x)
            adam.zero_grad()
            (loss(logits, x) + kl).backward()
            adam.step()

    with torch.no_grad():  # every row is scored alike: by the exact probability of each level
        logits, kl, loc = forward(test)
        nats = -(cb_loss_with_logits(logits, test, reduction="sum", levels=256) + kl) / len(test)
        show = mean if "CB loss" in done else torch.sigmoid
        errors = [(show(each) - test).square().mean() for each in (logits, link(decoder(loc)))]
    return float(bits_per_dim(nats, 784)), *map(float, errors)


torch.set_num_threads(1)
training, test = (torch.tensor(part.read()) for part in mnist().parts)
for count, name in enumerate(STEPS, 1):
    bits, drawn, central = measure(STEPS[:count])
    errors = f"{drawn:.4f} at a draw of z, {central:.4f} at its mean"
    print(f"{name}: {bits:.3f} bits; squared error {errors}", flush=True)
