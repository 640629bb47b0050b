"""AdamW, with Muon for some matrices (Jordan et al., 2024).

Muon steps along the orthogonalised momentum, so a matrix learns in all its directions at once.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_PACE = 0.5
"""The root mean square of a step, over the rate. Adam's is about 0.2."""
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
"""The authors' quintic, which takes all singular values to about 1 in a few iterations."""
_ITERATIONS = 4


class MuonAdamW(torch.optim.AdamW):
    """One optimiser, so that its state and mixed precision need nothing new."""

    def __init__(self, weights: Iterable[nn.Parameter], matrices: list[nn.Parameter], **adam: Any):
        super().__init__(weights, **adam)
        self._by_shape = defaultdict(list)  # small products are far faster in batches
        for matrix in matrices:
            self._by_shape[matrix.shape].append(matrix)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrices in self._by_shape.values():
            directions = _orthogonalised(torch.stack([self._nesterov(one) for one in matrices]))
            size = group["lr"] * _PACE * max(directions.shape[1:]) ** 0.5
            for matrix, direction in zip(matrices, directions, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(direction.reshape(matrix.shape), alpha=size)
                matrix.grad = None  # so that Adam leaves it alone
        return super().step(closure)

    def _nesterov(self, matrix: nn.Parameter) -> Tensor:
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:  # AdamW expects a step in every state that it loads
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
        return matrix.grad.lerp(state["momentum"], _MOMENTUM).flatten(1)


def _orthogonalised(matrices: Tensor) -> Tensor:
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
