"""The optimisation: the objective, and one fused optimiser."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ...data import Items
from ...support.isolation import compile_networks, seeded
from ...support.messages import progress_bar
from ..items.batches import conditions, prepare
from ..pyro import VAE
from ..results.bounds import bounds
from ..settings import TrainingSettings
from ..storage.folder import Checkpoint
from .criticism import active_latents
from .muon import MuonAdamW
from .objective import Batch, Objective
from .one_device import OneDevice

if TYPE_CHECKING:
    from lightning_fabric import Fabric

_WARM_UP = 0.02
"""The share of all steps over which the cosine schedule rises."""
_GENTLE_STEPS = 20
"""A new Adam first moves every weight by the whole rate, which would undo an earlier training."""


def _scheduled(settings: TrainingSettings, elapsed: float) -> float:
    """Give the share of the learning rate to use, when this share of the training has passed."""
    if settings.schedule == "constant":
        return 1.0
    rising = min(1, elapsed / _WARM_UP)
    return rising * (1 + math.cos(math.pi * elapsed)) / 2


def _kl_weight(settings: TrainingSettings, elapsed: float) -> float:
    warm_up = settings.kl_warmup / settings.epochs
    return min(1.0, elapsed / warm_up) if warm_up else 1.0


def _matrices(vae: VAE) -> list[nn.Parameter]:
    """List the weights for Muon: the hierarchy's, but for its last layer's."""
    if not vae.is_hierarchical:
        return []
    last = vae.decoder.last.weight
    return [weight for weight in vae.parameters() if weight.ndim > 1 and weight is not last]


class Trainer:
    """It trains a VAE an epoch at a time. `continued` says that the weights are already trained."""

    def __init__(
        self, vae: VAE, fabric: "Fabric | OneDevice", compile: bool = False, continued: bool = False
    ) -> None:
        self.vae = vae
        self.fabric = fabric
        self.settings: TrainingSettings = vae.settings
        self.continued = continued
        self.precision = None if isinstance(fabric, OneDevice) else fabric.strategy.precision
        if compile:
            compile_networks(vae.encoder, vae.decoder)
        self.objective = fabric.setup_module(Objective(vae))
        # Fabric cannot unscale a fused optimiser's gradients, and clipping needs them unscaled.
        fused = getattr(self.precision, "scaler", None) is None
        self.adam = MuonAdamW(
            vae.parameters(),
            _matrices(vae),
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            fused=fused,
        )
        self.optimizer: Any = fabric.setup_optimizers(self.adam)

    def shares(self, items: Items, epoch: int) -> Iterator[tuple[Items, float]]:
        """Yield this process's part of each batch, and the weight that makes the average a mean."""
        order = np.random.default_rng([self.settings.seed, epoch]).permutation(len(items))
        processes = self.fabric.world_size
        for start in range(0, len(items), self.settings.batch_size):
            batch = order[start : start + self.settings.batch_size]
            share = batch[self.fabric.global_rank :: processes]
            if len(share):
                yield items[share], processes / len(batch)
            else:  # it must still take part in the averaging
                yield items[batch[:1]], 0.0

    def backward(self, batch: Batch, weight: float) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.objective(batch) * weight
        self.fabric.backward(loss)
        return loss.detach()

    def step(self, batch: Batch, weight: float, elapsed: float, pace: float = 1.0) -> Tensor:
        """Update once, when a share `elapsed` of the training has passed, at `pace` × the rate."""
        rate = pace * self.settings.learning_rate
        self.adam.param_groups[0]["lr"] = rate * _scheduled(self.settings, elapsed)
        self.vae.kl_weight = _kl_weight(self.settings, elapsed)
        loss = self.backward(batch, weight)
        if self.settings.clip_gradient == "value":
            self.fabric.clip_gradients(self.objective, self.optimizer, clip_val=1.0)
        else:
            self.fabric.clip_gradients(
                self.objective, self.optimizer, max_norm=1.0, error_if_nonfinite=False
            )
        self.optimizer.step()
        return loss

    def epoch(self, items: Items, epoch: int, progress: bool) -> float:
        """Train on every item once, and return the mean loss of a step."""
        steps = math.ceil(len(items) / self.settings.batch_size)
        label = f"epoch {epoch + 1}/{self.settings.epochs}"
        shares = progress_bar(self.shares(items, epoch), label, progress, total=steps)
        total = 0.0
        self.vae.train()
        # The last number keeps this noise apart from that of the order and of the scoring.
        key = self.settings.seed, epoch, self.fabric.global_rank, 1
        with seeded(*key, device=self.fabric.device) as rng:
            for step, (share, weight) in enumerate(shares):
                elapsed = (epoch + (step + 0.5) / steps) / self.settings.epochs
                batch = Batch(prepare(self.vae, share, rng), conditions(self.vae, share))
                pace = min(1, (epoch * steps + step + 1) / _GENTLE_STEPS) if self.continued else 1
                loss = self.step(batch, weight, elapsed, pace)
                total += float(self._sum(loss)) / self.fabric.world_size
                if not math.isfinite(total):
                    break
        self.vae.eval()
        return total / steps

    def held_out(self, items: Items) -> dict[str, float]:
        """Measure the plain ELBO, its parts and the active latents, whatever was trained."""
        share = (self.fabric.global_rank, self.fabric.world_size)
        names = ["elbo", "reconstruction", "kl"]
        table = bounds(self.vae, items, seed=self.settings.seed, share=share)
        totals = table[names].sum(skipna=False)
        own_part = torch.tensor(totals.to_numpy() / len(items), dtype=torch.float32)
        means = dict(zip(names, self._sum(own_part).tolist(), strict=True))
        return means | {"active": active_latents(self.vae, items)}

    def _sum(self, value: Tensor) -> Tensor:
        """Add a value up over the processes."""
        if isinstance(self.fabric, OneDevice) or self.fabric.world_size == 1:
            return value
        return self.fabric.strategy.all_reduce(value.to(self.fabric.device), reduce_op="sum")

    def store(self, checkpoint: Checkpoint) -> None:
        checkpoint.weights = self.vae.state_dict()
        checkpoint.precision = self.precision.state_dict() if self.precision else {}
        checkpoint.optimizer = {
            f"{index}/{name}": value
            for index, state in self.adam.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        self.vae.load_state_dict(checkpoint.weights)
        if self.precision and checkpoint.precision:
            self.precision.load_state_dict(checkpoint.precision)
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in checkpoint.optimizer.items():
            index, _, name = key.partition("/")
            state.setdefault(int(index), {})[name] = value
        self.adam.load_state_dict({**self.adam.state_dict(), "state": state})
