"""The three scales at which the paper can be reproduced."""

from dataclasses import dataclass

CLIP = 9.21
"""The paper keeps λ in [1e-4, 1 − 1e-4], which is |η| ≤ 9.21."""

PROTOCOL = {
    "prior": "normal",
    "centre": False,
    "activation": "relu",
    "link": "identity",
    "mean_bias": False,
    "dropout": 0.1,
    "analytic_kl": True,
    "learning_rate": 1e-3,
    "weight_decay": 0.0,
    "schedule": "constant",
    "clip_gradient": "value",
}
"""The authors' training, from their repository github.com/cunningham-lab/cb_and_cc."""

LONG_COLOUR = {
    "batch_size": 50,
    "centre": True,
    "mean_bias": True,
    "kl_warmup": 1.0,
    "schedule": "cosine",
    "clip_gradient": "norm",
}
"""A gentler start for the same model. From the authors' own, most of the encoder's last ReLUs die
within fifty steps, and further epochs gain little."""


@dataclass(frozen=True)
class Preset:
    """How much data, how many trials and how many epochs a reproduction takes."""

    name: str
    grey: str
    colour: str
    warps: tuple[float, ...]
    betas: tuple[float, ...]
    seeds: int
    epochs: int
    long_epochs: int
    """The epochs of the one model that is held to the published ELBO."""
    batch_size: int
    weighted_items: int | None
    colour_items: tuple[int, int] | None = None
    """How many colour images to train and to test on; all if None."""
    long_colour_epochs: int = 30
    hidden_dim: int = 500
    em_components: int = 10
    em_rows: int = 10_000
    em_repeats: int = 10

    def data(self, colour: bool) -> tuple[str, tuple[int, int] | None]:
        """Give the source of the grey or the colour images, and how many of them to use."""
        return (self.colour, self.colour_items) if colour else (self.grey, None)


PRESETS = {
    "smoke": Preset(
        "smoke",
        grey="digits",
        colour="digits",
        warps=(-0.25, 0.0),
        betas=(1, 4),
        seeds=2,
        epochs=1,
        long_epochs=3,
        batch_size=128,
        weighted_items=20,
        colour_items=(300, 100),
        long_colour_epochs=2,
        hidden_dim=32,
        em_components=3,
        em_rows=1000,
        em_repeats=2,
    ),
    "laptop": Preset(
        "laptop",
        grey="mnist",
        colour="cifar10",
        warps=(-0.5, -0.25, 0.0, 0.2, 0.4),
        betas=(1, 2, 4),
        seeds=2,
        epochs=5,
        long_epochs=50,
        batch_size=128,
        weighted_items=1000,
        colour_items=(20_000, 5000),
    ),
    "full": Preset(
        "full",
        grey="mnist",
        colour="cifar10",
        warps=tuple(step / 10 for step in range(-5, 6)),
        betas=(0.5, 1, 2, 4, 8),
        seeds=10,
        epochs=100,
        long_epochs=200,
        batch_size=50,
        weighted_items=None,
        long_colour_epochs=200,
    ),
}
