"""The hierarchical networks: a top-down ladder (Sønderby et al., 2016; Child, 2021).

The encoder halves the image repeatedly. The decoder starts from a dense top latent z, and at each
resolution adds "details": latents whose prior and posterior both depend on its state so far.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .networks import Decoder, Encoder, Sizes, image_shape, joined

_WIDTH = 32
_TOP_WIDTH = 256
_DETAIL_CHANNELS = 8
_SMALLEST_SIDE = 4
"""The image is halved until neither side is longer than this."""
_FINEST_LAYERS = 2
"""The finest grid carries most of a photograph's bits. Every other grid has one layer."""
_INPUT_SCALE = 4.0
"""It brings centred pixels to about unit variance."""
_MAX_LOG_SCALE = 5.0

Grid = tuple[int, int]


def _grids(shape: tuple[int, ...]) -> list[Grid]:
    """List the heights and widths at which there are details, from the coarsest."""
    height, width, _ = image_shape(shape)
    grids: list[Grid] = []
    while not grids or max(grids[0]) > _SMALLEST_SIDE:
        height, width = math.ceil(height / 2), math.ceil(width / 2)
        grids.insert(0, (height, width))
    return grids


def _bounded(log_scale: Tensor) -> Tensor:
    """Bound a log scale softly. Without this, a few steps in a thousand overflow."""
    return _MAX_LOG_SCALE * torch.tanh(log_scale / _MAX_LOG_SCALE)


class _Conv(nn.Conv2d):
    """A padded convolution that takes any batch axes. A small `gain` initialises it near 0."""

    def __init__(self, inputs: int, outputs: int, size: int, gain: float = 1.0, **options: Any):
        super().__init__(inputs, outputs, size, padding=size // 2, **options)
        self.weight.data *= gain
        if self.bias is not None and gain < 1:
            self.bias.data.zero_()

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == 4:
            return super().forward(input)
        return super().forward(input.flatten(0, -4)).unflatten(0, input.shape[:-3])


class _Residual(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(_Conv(_WIDTH, _WIDTH, 3), nn.SiLU(), _Conv(_WIDTH, _WIDTH, 1, gain=0.3))

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def _doubled(planes: Tensor, grid: Grid) -> Tensor:
    """Turn four times the channels into twice the size. An odd side loses its last row."""
    return F.pixel_shuffle(planes, 2)[..., : grid[0], : grid[1]]


class LadderEncoder(Encoder):
    """The bottom-up pass. `forward` returns the top latents' (loc, scale), like any encoder."""

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        self.image = image_shape(sizes.shape)
        grids = _grids(sizes.shape)
        top = [nn.Linear(_WIDTH * math.prod(grids[0]) + sizes.conditions, _TOP_WIDTH), nn.SiLU()]
        super().__init__(top, _TOP_WIDTH, sizes.latents)
        self.dropout = dropout
        first = nn.Conv2d(self.image[2], _WIDTH, 4, stride=2, padding=1)
        halving = [first, *(_Conv(_WIDTH, _WIDTH, 3, stride=2) for _ in grids[1:])]
        self.stages = nn.ModuleList(nn.Sequential(layer, _Residual()) for layer in halving)

    def climb(self, x: Tensor, condition: Tensor | None) -> tuple[Tensor, Tensor, list["Feature"]]:
        """Return the top latents' loc and scale, and the features for each layer of details."""
        height, width, _ = self.image
        planes = _INPUT_SCALE * x.unflatten(-1, self.image).permute(0, 3, 1, 2)
        planes = F.pad(planes, (0, width % 2, 0, height % 2))
        by_grid: list[Tensor] = []
        for stage in self.stages:
            planes = stage(planes).contiguous(memory_format=torch.channels_last)
            by_grid.insert(0, planes)
        loc, log_scale = self.layers(joined(planes.flatten(1), condition)).to(x.dtype).chunk(2, -1)
        # Dropping some items' details forces the top latents to carry information.
        is_dropping = self.training and self.dropout
        keep = torch.rand_like(loc[:, :1, None, None]) >= self.dropout if is_dropping else None
        by_layer = by_grid + by_grid[-1:] * (_FINEST_LAYERS - 1)
        return loc, _bounded(log_scale).exp(), [Feature(one, keep) for one in by_layer]

    def forward(self, x: Tensor, condition: Tensor | None = None) -> tuple[Tensor, Tensor]:
        loc, scale, _ = self.climb(x, condition)
        return loc, scale


class Feature(NamedTuple):
    """The encoder's input to one layer of details."""

    planes: Tensor
    keep: Tensor | None
    """Where this is False, an item's posterior is the prior."""


class _Layer(nn.Module):
    """One group of details. If it is the first on its grid, it doubles the state's size."""

    def __init__(self, grid: Grid, doubles: bool) -> None:
        super().__init__()
        self.grid = grid
        self.doubling = _Conv(_WIDTH, 4 * _WIDTH, 1) if doubles else None
        self.hidden = _Conv(_WIDTH, _WIDTH, 3)
        self.to_prior = _Conv(_WIDTH, 2 * _DETAIL_CHANNELS, 1, gain=0.1)
        self.to_state = _Conv(_WIDTH, _WIDTH, 1, gain=0.3)
        self.to_posterior = nn.Sequential(
            _Conv(2 * _WIDTH, _WIDTH, 1),
            nn.SiLU(),
            _Conv(_WIDTH, 2 * _DETAIL_CHANNELS, 1, gain=0.3),
        )
        # The residual of the image is nearly linear in the state and the features.
        self.shortcut = _Conv(2 * _WIDTH, 2 * _DETAIL_CHANNELS, 1, gain=0.3)
        self.from_detail = _Conv(_DETAIL_CHANNELS, _WIDTH, 3)


class Descent:
    """One pass down the ladder. `state` is ready for the next layer's details."""

    def __init__(self, layers: nn.ModuleList, state: Tensor, z: Tensor, condition: Tensor | None):
        self.inputs = [z, condition]
        self._dtype = z.dtype
        self._layers: list[Any] = list(layers)
        self._enter(state)

    def _enter(self, state: Tensor) -> None:
        """Predict the next layer's details, if there is one."""
        if self._layers:
            layer = self._layers[0]
            if layer.doubling is not None:
                state = _doubled(layer.doubling(state), layer.grid)
            hidden = F.silu(layer.hidden(state))
            self._loc, log_scale = layer.to_prior(hidden).to(self._dtype).chunk(2, dim=-3)
            self._scale = _bounded(log_scale).exp()
            state = state + layer.to_state(hidden)
        self.state = state

    def posterior(self, feature: Feature) -> tuple[Tensor, Tensor]:
        """Return the loc and scale of the next details, in units of their prior."""
        layer = self._layers[0]
        both = torch.cat([self.state, feature.planes.expand_as(self.state)], dim=-3)
        found = (layer.to_posterior(both) + layer.shortcut(both)).to(self._dtype)
        if feature.keep is not None:
            found = found * feature.keep
        shift, log_scale = found.chunk(2, dim=-3)
        return shift / self._scale, _bounded(log_scale).exp()

    def step(self, detail: Tensor) -> None:
        """Update the state with the next standardised details."""
        self.inputs.append(detail)
        layer = self._layers.pop(0)
        self._enter(self.state + layer.from_detail(self._loc + self._scale * detail))


class LadderDecoder(Decoder):
    """The top-down pass. Called with z alone, it sets every detail to its prior's mean."""

    def __init__(self, sizes: Sizes) -> None:
        self.image = image_shape(sizes.shape)
        grids = _grids(sizes.shape)
        top = [
            nn.Linear(sizes.latents + sizes.conditions, _TOP_WIDTH),
            nn.SiLU(),
            nn.Linear(_TOP_WIDTH, _WIDTH * math.prod(grids[0])),
            nn.Unflatten(-1, (*grids[0], _WIDTH)),
        ]
        super().__init__(top, sizes.outputs, math.prod(sizes.shape))
        rungs = [_Layer(grid, doubles=place > 0) for place, grid in enumerate(grids)]
        rungs += [_Layer(grids[-1], doubles=False) for _ in range(_FINEST_LAYERS - 1)]
        self.rungs = nn.ModuleList(rungs)
        self.detail_shapes = [(_DETAIL_CHANNELS, *rung.grid) for rung in rungs]
        self.last = _Conv(_WIDTH, 4 * sizes.outputs * self.image[2], 1, gain=0.05, bias=False)
        self._remembered: Descent | None = None

    def descend(self, z: Tensor, condition: Tensor | None = None) -> Descent:
        given = None if condition is None else condition.expand(*z.shape[:-1], -1)
        state = self.layers(joined(z, given)).movedim(-1, -3)
        return Descent(self.rungs, state, z, condition)

    def infer_details(
        self, z: Tensor, condition: Tensor | None, features: list[Feature], sample: bool
    ) -> tuple[list[Tensor], Tensor]:
        """Return draws from the details' posteriors, or their means, and log q − log p of those."""
        descent, details, log_ratio = self.descend(z, condition), [], z.new_zeros(z.shape[:-1])
        for feature in features:
            loc, scale = descent.posterior(feature)
            noise = torch.randn_like(loc) if sample else torch.zeros_like(loc)
            details.append(loc + scale * noise)
            log_ratio += ((details[-1] ** 2 - noise**2) / 2 - scale.log()).sum(dim=(-3, -2, -1))
            descent.step(details[-1])
        self.remember(descent)
        return details, log_ratio

    def remember(self, descent: Descent) -> None:
        """Cache a finished pass, which the next call reuses if it gets the same tensors."""
        self._remembered = descent

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_remembered": None}  # a graph cannot be copied

    def forward(
        self, z: Tensor, condition: Tensor | None = None, details: list[Tensor] | None = None
    ) -> Tensor:
        if details is None:
            details = [z.new_zeros(shape) for shape in self.detail_shapes]
        descent, self._remembered = self._remembered, None
        inputs = [z, condition, *details]
        is_same = descent and list(map(id, descent.inputs)) == list(map(id, inputs))
        if not (descent and is_same and descent.state.requires_grad == torch.is_grad_enabled()):
            descent = self.descend(z, condition)
            for detail in details:
                descent.step(detail)
        height, width, channels = self.image
        planes = _doubled(self.last(descent.state), (height, width))
        rows = planes.unflatten(-3, (-1, channels)).movedim(-3, -1).flatten(-4)
        return rows + self.bias
