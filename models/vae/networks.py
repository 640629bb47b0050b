"""The paper's networks. An encoder gives (loc, scale); a decoder gives the likelihood's outputs."""

import math

import torch
from torch import Tensor, nn

MAX_WEIGHTS = 2**29


def positive(output: Tensor) -> Tensor:
    return 1e-6 + nn.functional.softplus(output)


def _linear(inputs: int, outputs: int) -> nn.Linear:
    if inputs * outputs > MAX_WEIGHTS:
        raise ValueError(
            f"A layer of {inputs:,} × {outputs:,} weights is over the limit of {MAX_WEIGHTS:,}. "
            "Use smaller items (--resize) or a narrower network (--hidden-dim)."
        )
    return nn.Linear(inputs, outputs)


class _Dropout(nn.Dropout):
    """On a CPU, four decisions from each random number; drawing them is most of the cost."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu) or torch.compiler.is_compiling():
            return super().forward(x)
        words = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape).float()
        return x * draws.ge_(round((self.p - 0.5) * 2**16)).div_(1 - self.p).to(x.dtype)


def _activation(name: str) -> nn.Module:
    return nn.ReLU(inplace=True) if name == "relu" else nn.SiLU()


def _two_layers(inputs: int, width: int, activation: str, dropout: float) -> list[nn.Module]:
    return [
        layer
        for size in (inputs, width)
        for layer in (_linear(size, width), _activation(activation), _Dropout(dropout))
    ]


def _image(shape: tuple[int, ...]) -> tuple[int, int, int]:
    if len(shape) == 1:
        raise ValueError("The convolutional networks need images; these items are rows.")
    return shape[0], shape[1], math.prod(shape[2:])


class Encoder(nn.Module):
    def __init__(self, body: list[nn.Module], width: int, latent_dim: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*body, nn.Linear(width, 2 * latent_dim))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        loc, scale = self.layers(x).to(x.dtype).chunk(2, dim=-1)
        return loc, positive(scale)


class Decoder(nn.Module):
    """Gives `outputs` numbers for each value: all first outputs, then all second ones."""

    def __init__(self, body: list[nn.Module], outputs: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*body)
        # Apart from the last layer, so that a convolution too can start at the mean image.
        self.bias = nn.Parameter(torch.zeros(outputs * size))

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z) + self.bias


class _ToPlanes(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.size = height, width

    def forward(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (*self.size, -1)).permute(0, 3, 1, 2)


class _ToRows(nn.Module):
    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.outputs = outputs

    def forward(self, planes: Tensor) -> Tensor:
        return planes.unflatten(1, (self.outputs, -1)).permute(0, 1, 3, 4, 2).flatten(1)


def dense(
    size: int, outputs: int, latent_dim: int, width: int, activation: str, dropout: float
) -> tuple[Encoder, Decoder]:
    last = _linear(width, outputs * size)
    last.register_parameter("bias", None)
    return (
        Encoder(_two_layers(size, width, activation, dropout), width, latent_dim),
        Decoder([*_two_layers(latent_dim, width, activation, dropout), last], outputs, size),
    )


def convolutional(
    shape: tuple[int, ...], outputs: int, latent_dim: int, activation: str
) -> tuple[Encoder, Decoder]:
    height, width, channels = _image(shape)
    half = math.ceil(height / 2), math.ceil(width / 2)
    features = 32 * math.prod(half)

    def activated(*layers: nn.Module) -> list[nn.Module]:
        return [part for layer in layers for part in (layer, _activation(activation))]

    encoder = [
        _ToPlanes(height, width),
        nn.ZeroPad2d((0, 1 + width % 2, 0, 1 + height % 2)),
        *activated(nn.Conv2d(channels, 3, 2), nn.Conv2d(3, 32, 2, stride=2)),
        *activated(nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1)),
        _ToRows(),
        *activated(_linear(features, 128)),
    ]
    # At stride 1 the paper's transposed convolutions equal plain ones, which run faster.
    # The stride of 2 gives one row and one column too many, which the 2 × 2 kernel takes off.
    decoder = [
        *activated(nn.Linear(latent_dim, 128), _linear(128, features)),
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
    return Encoder(encoder, 128, latent_dim), Decoder(decoder, outputs, math.prod(shape))
