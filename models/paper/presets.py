"""The three scales at which the paper can be reproduced."""

from dataclasses import dataclass

CLIP = 9.21
"""The paper keeps λ in [1e-4, 1 − 1e-4], which is |η| ≤ 9.21."""

PROTOCOL = {
    "link": "identity",
    "mean_bias": False,
    "dropout": 0.1,
    "analytic_kl": True,
    "learning_rate": 1e-3,
    "schedule": "constant",
    "clip_gradient": "value",
}
"""The authors' training, from their repository github.com/cunningham-lab/cb_and_cc."""


@dataclass(frozen=True)
class Preset:
    name: str
    grey: str
    colour: str
    warps: tuple[float, ...]
    betas: tuple[float, ...]
    seeds: int
    epochs: int
    batch_size: int
    weighted_items: int | None
    hidden_dim: int = 500
    em_components: int = 10
    em_rows: int = 10_000
    em_repeats: int = 10


PRESETS = {
    "smoke": Preset("smoke", "digits", "digits", (-0.25, 0.0), (1, 4), 2, 1, 128, 20, 32, 3, 1000, 2),
    "laptop": Preset(
        "laptop", "mnist", "cifar10", (-0.5, -0.25, 0.0, 0.2, 0.4), (1, 2, 4), 2, 5, 128, 1000
    ),
    "full": Preset(
        "full",
        "mnist",
        "cifar10",
        tuple(step / 10 for step in range(-5, 6)),
        (0.5, 1, 2, 4, 8),
        seeds=10,
        epochs=100,
        batch_size=50,
        weighted_items=None,
    ),
}
