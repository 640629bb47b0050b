"""The paper's networks. An encoder gives (loc, scale); a decoder gives the likelihood's outputs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..likelihoods.families import positive

MAX_WEIGHTS = 2**29


def _linear(inputs: int, outputs: int) -> nn.Linear:
    if inputs * outputs > MAX_WEIGHTS:
        raise ValueError(
            f"A layer of {inputs:,} × {outputs:,} weights is over the limit of {MAX_WEIGHTS:,}. "
            "Use smaller items (--resize) or a narrower network (--hidden-dim)."
        )
    return nn.Linear(inputs, outputs)


def _activation(name: str) -> nn.Module:
    return nn.ReLU(inplace=True) if name == "relu" else nn.SiLU()


def _two_layers(inputs: int, width: int, activation: str, dropout: float) -> list[nn.Module]:
    return [
        layer
        for size in (inputs, width)
        for layer in (_linear(size, width), _activation(activation), nn.Dropout(dropout))
    ]


def _image(shape: tuple[int, ...]) -> tuple[int, int, int]:
    if len(shape) == 1:
        raise ValueError("The convolutional networks need images; these items are rows.")
    return shape[0], shape[1], math.prod(shape[2:])


class Sizes(NamedTuple):
    shape: tuple[int, ...]
    inputs: int
    """For each value: 2 where the encoder is told which are missing."""
    outputs: int
    latents: int
    conditions: int


class Encoder(nn.Module):
    """A condition joins the features before the layer at `join`."""

    def __init__(self, body: list[nn.Module], width: int, latent_dim: int, join: int = 0) -> None:
        super().__init__()
        self.layers, self.join = nn.Sequential(*body, nn.Linear(width, 2 * latent_dim)), join

    def forward(self, x: Tensor, condition: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features = x
        for place, layer in enumerate(self.layers):
            features = layer(_joined(features, condition if place == self.join else None))
        loc, scale = features.to(x.dtype).chunk(2, dim=-1)
        return loc, positive(scale)


def _joined(features: Tensor, condition: Tensor | None) -> Tensor:
    return features if condition is None else torch.cat([features, condition.to(features)], dim=-1)


class Decoder(nn.Module):
    """Gives `outputs` numbers for each value: all first outputs, then all second ones."""

    def __init__(self, body: list[nn.Module], outputs: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*body)
        # Apart from the last layer, so that a convolution too can start at the mean image.
        self.bias = nn.Parameter(torch.zeros(outputs * size))

    def forward(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        return self.layers(_joined(z, condition)) + self.bias


class _ToPlanes(nn.Module):
    def __init__(self, height: int, width: int, inputs: int = 1) -> None:
        super().__init__()
        self.size = inputs, height, width

    def forward(self, rows: Tensor) -> Tensor:
        pixels = rows.unflatten(-1, (*self.size, -1)).movedim(1, 3).flatten(3)
        return pixels.permute(0, 3, 1, 2)


class _ToRows(nn.Module):
    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.outputs = outputs

    def forward(self, planes: Tensor) -> Tensor:
        return planes.unflatten(1, (self.outputs, -1)).permute(0, 1, 3, 4, 2).flatten(1)


def dense(sizes: Sizes, width: int, activation: str, dropout: float) -> tuple[Encoder, Decoder]:
    size = math.prod(sizes.shape)
    last = _linear(width, sizes.outputs * size)
    last.register_parameter("bias", None)
    first = _two_layers(sizes.inputs * size + sizes.conditions, width, activation, dropout)
    encoder = Encoder(first, width, sizes.latents)
    hidden = _two_layers(sizes.latents + sizes.conditions, width, activation, dropout)
    return encoder, Decoder([*hidden, last], sizes.outputs, size)


def convolutional(sizes: Sizes, activation: str) -> tuple[Encoder, Decoder]:
    shape, inputs, outputs, latent_dim, conditions = sizes
    height, width, channels = _image(shape)
    half = math.ceil(height / 2), math.ceil(width / 2)
    features = 32 * math.prod(half)

    def activated(*layers: nn.Module) -> list[nn.Module]:
        return [part for layer in layers for part in (layer, _activation(activation))]

    encoder = [
        _ToPlanes(height, width, inputs),
        nn.ZeroPad2d((0, 1 + width % 2, 0, 1 + height % 2)),
        *activated(
            nn.Conv2d(inputs * channels, 3 * inputs, 2), nn.Conv2d(3 * inputs, 32, 2, stride=2)
        ),
        *activated(nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1)),
        _ToRows(),
        *activated(_linear(features + conditions, 128)),
    ]
    # At stride 1 the paper's transposed convolutions equal plain ones, which run faster.
    # The stride of 2 gives one row and one column too many, which the 2 × 2 kernel takes off.
    decoder = [
        *activated(nn.Linear(latent_dim + conditions, 128), _linear(128, features)),
        _ToPlanes(*half),
        *activated(*(nn.Conv2d(32, 32, 3, padding=1) for _ in range(2))),
        *activated(nn.ConvTranspose2d(32, 32, 3, stride=2)),
        nn.Conv2d(32, outputs * channels, 2, bias=False),
        nn.ZeroPad2d((0, -(width % 2), 0, -(height % 2))),
        _ToRows(outputs),
    ]
    for layer in (*encoder, *decoder):
        # The authors' Glorot start. From torch's smaller one the signal dies in so many layers.
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    join = len(encoder) - 2
    return Encoder(encoder, 128, latent_dim, join), Decoder(decoder, outputs, math.prod(shape))
