"""The paper's networks. An encoder returns (loc, scale), a decoder the likelihood's outputs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .likelihoods import positive
from .settings import CONVOLUTIONAL_LATENTS, DENSE_LATENTS, TOP_LATENTS, ModelSettings

MAX_WEIGHTS = 2**29
"""Such a layer takes 8 GiB in float32, with its gradient and Adam's two moments."""
_FILTERS = 32
_FEATURES = 128
"""The paper's sizes. `_FEATURES` is the width of the dense layer next to the convolutions."""


def _linear(inputs: int, outputs: int) -> nn.Linear:
    if inputs * outputs > MAX_WEIGHTS:
        raise ValueError(
            f"A layer of {inputs:,} × {outputs:,} weights is over the limit of {MAX_WEIGHTS:,}. "
            "Use smaller items (--resize) or a narrower network (--hidden-dim, --latent-dim)."
        )
    return nn.Linear(inputs, outputs)


def _activation(name: str) -> nn.Module:
    return nn.ReLU(inplace=True) if name == "relu" else nn.SiLU()


def _two_layers(inputs: int, width: int, settings: ModelSettings) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for size in (inputs, width):
        layers.append(_linear(size, width))
        layers.append(_activation(settings.activation))
        layers.append(nn.Dropout(settings.dropout))
    return layers


def image_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Return the height, the width and the number of channels."""
    if len(shape) == 1:
        raise ValueError(
            "The convolutional and hierarchical networks need images; these items are rows."
        )
    return shape[0], shape[1], math.prod(shape[2:])


class Sizes(NamedTuple):
    """The sizes of the networks' inputs and outputs."""

    shape: tuple[int, ...]
    """The shape of one item."""
    inputs: int
    """The encoder's inputs for each value: 2 if it also gets a mask."""
    outputs: int
    """The decoder's outputs for each value."""
    latents: int
    conditions: int


class Encoder(nn.Module):
    """Maps x to (loc, scale). A condition is concatenated before the layer at index `join`."""

    def __init__(self, body: list[nn.Module], width: int, latent_dim: int, join: int = 0) -> None:
        super().__init__()
        self.layers = nn.Sequential(*body, _linear(width, 2 * latent_dim))
        self.join = join

    def forward(self, x: Tensor, condition: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features = x
        for place, layer in enumerate(self.layers):
            if place == self.join:
                features = joined(features, condition)
            features = layer(features)
        loc, scale = features.to(x.dtype).chunk(2, dim=-1)
        return loc, positive(scale)


def joined(features: Tensor, condition: Tensor | None) -> Tensor:
    return features if condition is None else torch.cat([features, condition.to(features)], dim=-1)


class Decoder(nn.Module):
    """Maps z to `outputs` numbers for each value: all first outputs, then all second ones."""

    def __init__(self, body: list[nn.Module], outputs: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*body)
        # A separate bias for each value lets a convolution start at the mean image too.
        self.bias = nn.Parameter(torch.zeros(outputs * size))

    def forward(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        return self.layers(joined(z, condition)) + self.bias


class _ToPlanes(nn.Module):
    """Reshapes channels-last rows to a convolution's input."""

    def __init__(self, height: int, width: int, inputs: int = 1) -> None:
        super().__init__()
        self.size = inputs, height, width

    def forward(self, rows: Tensor) -> Tensor:
        by_input = rows.unflatten(-1, (*self.size, -1))  # (items, inputs, height, width, channels)
        pixels = by_input.movedim(1, 3).flatten(3)  # (items, height, width, inputs × channels)
        return pixels.permute(0, 3, 1, 2)


class _ToRows(nn.Module):
    """Flattens a convolution's output. Outputs vary slowest, and channels fastest."""

    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.outputs = outputs

    def forward(self, planes: Tensor) -> Tensor:
        by_output = planes.unflatten(1, (self.outputs, -1))
        return by_output.movedim(2, -1).flatten(1)


def _dense(sizes: Sizes, settings: ModelSettings) -> tuple[Encoder, Decoder]:
    """Make two hidden layers each way. Reordering their creation changes what a seed gives."""
    values = math.prod(sizes.shape)
    width = settings.hidden_dim
    last = _linear(width, sizes.outputs * values)
    last.register_parameter("bias", None)  # the decoder has its own
    encoding = _two_layers(sizes.inputs * values + sizes.conditions, width, settings)
    encoder = Encoder(encoding, width, sizes.latents)
    decoding = _two_layers(sizes.latents + sizes.conditions, width, settings)
    return encoder, Decoder([*decoding, last], sizes.outputs, values)


def _convolutional(sizes: Sizes, settings: ModelSettings) -> tuple[Encoder, Decoder]:
    """Make four convolutions each way, one of which halves or doubles the image."""
    height, width, channels = image_shape(sizes.shape)
    half = math.ceil(height / 2), math.ceil(width / 2)
    activations = _FILTERS * math.prod(half)
    inputs = sizes.inputs

    def activated(layer: nn.Module) -> list[nn.Module]:
        return [layer, _activation(settings.activation)]

    def same_size() -> list[nn.Module]:
        return activated(nn.Conv2d(_FILTERS, _FILTERS, 3, padding=1))

    encoder = [
        _ToPlanes(height, width, inputs),
        # The first kernel takes off a row and a column, and the stride needs even sides.
        nn.ZeroPad2d((0, 1 + width % 2, 0, 1 + height % 2)),
        *activated(nn.Conv2d(inputs * channels, 3 * inputs, 2)),
        *activated(nn.Conv2d(3 * inputs, _FILTERS, 2, stride=2)),
        *same_size(),
        *same_size(),
        _ToRows(),
    ]
    join = len(encoder)
    encoder += activated(_linear(activations + sizes.conditions, _FEATURES))

    # At stride 1 the paper's transposed convolutions equal plain ones, which run faster.
    # The stride of 2 gives one row and one column too many, which the 2 × 2 kernel takes off.
    decoder = [
        *activated(nn.Linear(sizes.latents + sizes.conditions, _FEATURES)),
        *activated(_linear(_FEATURES, activations)),
        _ToPlanes(*half),
        *same_size(),
        *same_size(),
        *activated(nn.ConvTranspose2d(_FILTERS, _FILTERS, 3, stride=2)),
        nn.Conv2d(_FILTERS, sizes.outputs * channels, 2, bias=False),
        nn.ZeroPad2d((0, -(width % 2), 0, -(height % 2))),  # this crops an odd side
        _ToRows(sizes.outputs),
    ]
    _glorot_init([*encoder, *decoder])
    return (
        Encoder(encoder, _FEATURES, sizes.latents, join),
        Decoder(decoder, sizes.outputs, math.prod(sizes.shape)),
    )


def _glorot_init(layers: list[nn.Module]) -> None:
    """Initialise as the paper does. With torch's smaller weights, the signal dies out."""
    for layer in layers:
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def latent_dim(settings: ModelSettings, shape: tuple[int, ...]) -> int:
    """Return the number of latents that the settings ask for, or else their default."""
    if settings.network == "hierarchical":
        return settings.latent_dim or TOP_LATENTS
    papers = CONVOLUTIONAL_LATENTS if settings.is_convolutional(shape) else DENSE_LATENTS
    return settings.latent_dim or papers


def build(sizes: Sizes, settings: ModelSettings) -> tuple[Encoder, Decoder]:
    """Make the pair of networks that the settings ask for."""
    make = _convolutional if settings.is_convolutional(sizes.shape) else _dense
    return make(sizes, settings)
