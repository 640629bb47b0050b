"""One epoch of training: the ELBO from the model's and guide's traces, and its optimiser."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.util import site_is_subsample
from torch import Tensor, nn
from torch.distributions import kl_divergence

from ..data import Items
from ..support.isolation import OwnParameters, compile_networks, seeded
from ..support.messages import progress_bar
from .autoencoder import unregistered
from .batches import conditions, prepare
from .evaluation import active_latents, bounds
from .folder import Checkpoint
from .hardware import OneDevice
from .pyro import VAE
from .settings import TrainingSettings

if TYPE_CHECKING:
    from lightning_fabric import Fabric

_WARM_UP = 0.02
"""The fraction of all steps over which the cosine schedule warms up."""
_RESTART_STEPS = 20
"""A continued run warms up for these, since a new Adam's first steps would undo the training."""

Site = Any
"""What a trace holds of one `pyro.sample`."""

_MOMENTUM = 0.9
_PACE = 0.5
"""The root mean square of a Muon step, over the learning rate. Adam's is about 0.2."""
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
"""Muon's quintic, which takes all singular values to about 1 in a few iterations."""
_ITERATIONS = 4


class Batch:
    """Hides the tensors from Fabric, which would round them to the networks' mixed precision."""

    def __init__(self, x: Tensor, condition: Tensor | None = None) -> None:
        self.arguments = x, condition


class Objective(nn.Module):
    """The loss of `Trace_ELBO`, `TraceMeanField_ELBO` or `RenyiELBO`, as a module for DDP.

    Pyro's own classes read each site's log probability on the host, and so synchronise with a GPU a
    dozen times in a step. The guide is reparameterised, so no score-function term is needed.
    """

    def __init__(self, vae: VAE) -> None:
        super().__init__()
        self.vae = vae
        self.settings: TrainingSettings = vae.settings

    def forward(self, batch: Batch) -> Tensor:
        draws = self.settings.importance_samples
        if draws == 1:
            totals = [term.sum() for term in self._terms(batch)]
            return -torch.stack(totals).sum()
        with pyro.plate("draws", draws, dim=-2):  # left of the items' plate
            log_weights = functools.reduce(torch.add, self._terms(batch))
        bounds = log_weights.logsumexp(dim=0) - math.log(draws)
        return -bounds.sum()

    def _terms(self, batch: Batch) -> list[Tensor]:
        """Return terms that add up to log p(x, z) − log q(z | x), for one draw of z."""
        guide_trace = _trace(self.vae.guide, batch)
        model_trace = _trace(poutine.replay(self.vae.model, guide_trace), batch)
        of_guide = _samples(guide_trace)
        of_model = _samples(model_trace)
        terms = []
        if self.settings.analytic_kl:
            for name in [name for name in of_guide if name in of_model]:
                with suppress(NotImplementedError):  # with no closed form, the sampled KL is used
                    kl = kl_divergence(of_guide[name]["fn"], of_model[name]["fn"])
                    terms.append(-_scaled(kl, of_guide[name]))
                    del of_guide[name], of_model[name]
        terms += [_log_prob(site) for site in of_model.values()]
        terms += [-_log_prob(site) for site in of_guide.values()]
        return terms


def _trace(program: Callable[..., object], batch: Batch) -> poutine.Trace:
    """A user's networks may call `pyro.module` themselves, which must not reach the store."""
    with poutine.trace() as tracer, OwnParameters(), unregistered():
        program(*batch.arguments)
    return tracer.trace


def _samples(trace: poutine.Trace) -> dict[str, Site]:
    return {
        name: site
        for name, site in trace.nodes.items()
        if site["type"] == "sample" and not site_is_subsample(site)
    }


def _log_prob(site: Site) -> Tensor:
    return _scaled(site["fn"].log_prob(site["value"]), site)


def _scaled(term: Tensor, site: Site) -> Tensor:
    return scale_and_mask(term, site["scale"], site["mask"])


class MuonAdamW(torch.optim.AdamW):
    """AdamW, with Muon for some matrices (Jordan et al., 2024).

    Muon steps along the orthogonalised momentum. As one optimiser, it shares AdamW's checkpoints
    and mixed precision.
    """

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


def _scheduled(settings: TrainingSettings, elapsed: float) -> float:
    """Return the factor of the learning rate, when a fraction `elapsed` of training has passed."""
    if settings.schedule == "constant":
        return 1.0
    rising = min(1, elapsed / _WARM_UP)
    return rising * (1 + math.cos(math.pi * elapsed)) / 2


def _kl_weight(settings: TrainingSettings, elapsed: float) -> float:
    warm_up = settings.kl_warmup / settings.epochs
    return min(1.0, elapsed / warm_up) if warm_up else 1.0


def _matrices(vae: VAE) -> list[nn.Parameter]:
    """List the weights that Muon updates: the hierarchy's matrices, except the last layer's."""
    if not vae.is_hierarchical:
        return []
    last = vae.decoder.last.weight
    return [weight for weight in vae.parameters() if weight.ndim > 1 and weight is not last]


class Trainer:
    """Trains a VAE one epoch at a time. `continued` is True if the weights are already trained."""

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

    def shards(self, items: Items, epoch: int) -> Iterator[tuple[Items, float]]:
        """Yield this process's shard of each batch, and the weight of its loss in DDP's average."""
        order = np.random.default_rng([self.settings.seed, epoch]).permutation(len(items))
        processes = self.fabric.world_size
        for start in range(0, len(items), self.settings.batch_size):
            batch = order[start : start + self.settings.batch_size]
            shard = batch[self.fabric.global_rank :: processes]
            if len(shard):
                yield items[shard], processes / len(batch)
            else:  # it must still take part in the averaging
                yield items[batch[:1]], 0.0

    def backward(self, batch: Batch, weight: float) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.objective(batch) * weight
        self.fabric.backward(loss)
        return loss.detach()

    def step(self, batch: Batch, weight: float, elapsed: float, pace: float = 1.0) -> Tensor:
        """Take a step at `pace` × the scheduled rate, when a fraction `elapsed` has passed."""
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
        shards = progress_bar(self.shards(items, epoch), label, progress, total=steps)
        total = 0.0
        self.vae.train()
        # The last number keeps this noise apart from that of the order and of the scoring.
        key = self.settings.seed, epoch, self.fabric.global_rank, 1
        with seeded(*key, device=self.fabric.device) as rng:
            for step, (shard, weight) in enumerate(shards):
                elapsed = (epoch + (step + 0.5) / steps) / self.settings.epochs
                batch = Batch(prepare(self.vae, shard, rng), conditions(self.vae, shard))
                pace = min(1, (epoch * steps + step + 1) / _RESTART_STEPS) if self.continued else 1
                loss = self.step(batch, weight, elapsed, pace)
                total += float(self._sum(loss)) / self.fabric.world_size
                if not math.isfinite(total):
                    break
        self.vae.eval()
        return total / steps

    def held_out(self, items: Items) -> dict[str, float]:
        """Measure the plain ELBO, its parts and the active latents, whatever was trained."""
        shard = (self.fabric.global_rank, self.fabric.world_size)
        names = ["elbo", "reconstruction", "kl"]
        table = bounds(self.vae, items, seed=self.settings.seed, shard=shard)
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
