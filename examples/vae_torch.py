"""A VAE in plain PyTorch. Four marked lines are all that differs from its Bernoulli twin."""

import torch
from sklearn.datasets import load_digits
from torch import nn

from cb_ppl.core import bits_per_dim, mean, output_bias, sinh_link
from cb_ppl.torch import cb_loss_with_logits

LEVELS = 17  # 256 for 8-bit images
torch.manual_seed(0)
images = torch.tensor(load_digits().data / 16, dtype=torch.float32)

encoder = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 16))
decoder = nn.Sequential(nn.Linear(8, 256), nn.ReLU(), nn.Linear(256, 64))
decoder[-1].bias.data = output_bias(images.mean(dim=0), levels=LEVELS)  # 1. new


def forward(x):
    loc, log_scale = encoder(x).chunk(2, dim=-1)
    z = loc + log_scale.exp() * torch.randn_like(loc)
    kl = (loc**2 + (2 * log_scale).exp() - 1 - 2 * log_scale).sum() / 2
    logits = sinh_link(decoder(z))  # 2. was decoder(z)
    loss = cb_loss_with_logits(logits, x, reduction="sum", levels=LEVELS)  # 3. was cross-entropy
    return (loss + kl) / len(x), mean(logits)  # 4. was logits.sigmoid()


adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3)
for _ in range(30):
    for batch in images[torch.randperm(len(images))].split(64):
        adam.zero_grad()
        forward(batch)[0].backward()
        adam.step()

with torch.no_grad():
    loss, reconstruction = forward(images)
    alone = sinh_link(output_bias(images.mean(dim=0), levels=LEVELS)).expand_as(images)
    baseline = cb_loss_with_logits(alone, images, reduction="sum", levels=LEVELS) / len(images)
print(f"squared error {(reconstruction - images).square().mean():.4f}")
for name, nats in {"independent pixels": -baseline, "the VAE": -loss}.items():
    print(f"{name}: {nats:.1f} nats, {bits_per_dim(nats, 64):.2f} bits per dimension")
