"""Everything that decides the result of a training run. The command's flags are made from it.

Users give one flat `Settings`, and code inside depends only on the part that concerns it. The model
and its guide also read the training's `beta`, `free_bits` and `seed`, for a user's own loop.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from typing import Any, get_args

from ..support.choices import VAE_COMPARISONS, VAE_HEADS, VAE_MIXTURES
from ..support.messages import one_of

AUTO = "auto"
LIKELIHOOD_OPTIONS = (
    "likelihood",
    "components",
    "cells",
    "ends",
    "link",
    "max_logit",
    "least_log_scale",
)
"""The settings that make up a likelihood."""
PRECISIONS = ("32-true", "64-true", "bf16-mixed", "16-mixed")
RECIPE: dict[str, Any] = {
    "likelihood": AUTO,
    "prior": "mixture",
    "centre": True,
    "learning_rate": 4e-3,
}
"""The defaults of `train` that differ from those of `Settings`."""
DENSE_LATENTS = 20
CONVOLUTIONAL_LATENTS = 50
"""These two sizes are the paper's."""
TOP_LATENTS = 32
"""The size of the hierarchy's top layer."""
_NOT_HIERARCHICAL = "hidden_dim", "activation", "missing", "standardise", "flows"


def is_colour(shape: Sequence[int]) -> bool:
    """True if an item's shape is (height, width, 3)."""
    return tuple(shape[2:]) == (3,)


def _option(default: Any, text: str, valid: tuple[str, ...] | str | None = None) -> Any:
    """Declare a field. `valid` is a tuple of choices, or an interval written as in a textbook."""
    return field(default=default, metadata={"help": text, "valid": valid})


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The settings of the model and its guide."""

    likelihood: str = _option(
        "cb",
        "the decoder's distribution: auto, which chooses it from the data, or one of "
        f"{', '.join(VAE_HEADS)}. Kept for the paper's comparisons are "
        f"{', '.join(VAE_COMPARISONS)}",
    )
    components: int = _option(3, f"of {', '.join(VAE_MIXTURES)}", "[1, 32]")
    cells: str = _option(
        "equal", "the widths of a discretised likelihood's bins", ("equal", "learned")
    )
    ends: bool = _option(False, "zero and one inflation: point masses at 0 and 1")
    prior: str = _option(
        "normal", "of z; a mixture is fitted after training", ("normal", "mixture")
    )
    prior_components: int = _option(40, "the most Gaussians in that mixture", "[1, 10000]")
    network: str = _option(
        "auto",
        "auto takes conv for colour images, hierarchical for many grey ones (in train), else dense",
        ("auto", "dense", "conv", "hierarchical"),
    )
    latent_dim: int | None = _option(
        None,
        f"latent size ({DENSE_LATENTS} for dense, {CONVOLUTIONAL_LATENTS} for conv, "
        f"{TOP_LATENTS} at the top of the hierarchy)",
        "[1, 32768]",
    )
    hidden_dim: int = _option(500, "width of the dense networks", "[1, 32768]")
    activation: str = _option("silu", "between the networks' layers", ("silu", "relu"))
    dropout: float = _option(
        0.0, "of the dense networks' units, or of the hierarchy's details", "[0, 1)"
    )
    link: str = _option("sinh", "from the decoder's output to CB logits", ("sinh", "identity"))
    max_logit: float | None = _option(
        None, "clip logits to ± this; the paper's is 9.21", "(0, inf)"
    )
    least_log_scale: float | None = _option(
        None, "of a logistic; by default -9, and lower beyond 256 levels", "[-30, 0]"
    )
    centre: bool = _option(False, "subtract each value's mean from the encoder's input")
    standardise: bool = _option(
        False, "also divide it by its sd; on by default for a table with missing cells"
    )
    missing: str = _option(
        "auto",
        "how the encoder sees a missing cell: as 0, as the mean, or with a mask, as auto does",
        ("auto", "zero", "mean", "masked"),
    )
    flows: int = _option(0, "autoregressive flow layers in the guide", "[0, 1000]")

    def is_convolutional(self, shape: Sequence[int]) -> bool:
        """True if items of this shape get the convolutional networks."""
        return is_colour(shape) if self.network == "auto" else self.network == "conv"


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """How the data is changed and split before the model sees it."""

    warp: float = _option(0.0, "the paper's γ: -0.5 binarises, 0.5 flattens", "[-0.5, 0.5]")
    clip_data: float = _option(0.0, "move values at least this far from 0 and 1", "[0, 0.5)")
    holdout: float = _option(0.1, "proportion held out, if the data has no test part", "(0, 1)")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The objective, and how it is optimised."""

    mean_bias: bool = _option(True, "start the decoder at the data's mean")
    beta: float = _option(1.0, "weight of the KL term in training", "(0, inf)")
    kl_warmup: float = _option(0.0, "epochs over which that weight rises from 0", "[0, inf)")
    free_bits: float = _option(0.0, "nats of KL that each latent may use at no cost", "[0, inf)")
    importance_samples: int = _option(
        1, "above 1, train the importance-weighted bound", "[1, 10000]"
    )
    analytic_kl: bool = _option(False, "use the closed-form KL in place of a sampled one")

    epochs: int = _option(30, "passes over the data; train gives small data up to 300", "[1, inf)")
    batch_size: int = _option(128, "items in one step, over all processes", "[1, inf)")
    learning_rate: float = _option(2e-3, "the peak learning rate", "(0, inf)")
    weight_decay: float = _option(0.1, "decoupled from the gradient, as in AdamW", "[0, inf)")
    schedule: str = _option("cosine", "of the learning rate", ("cosine", "constant"))
    clip_gradient: str = _option("norm", "limit gradients by norm or value", ("norm", "value"))
    patience: int | None = _option(None, "stop after this many epochs with no gain", "[1, inf)")
    seed: int = _option(0, "seed of all random numbers", "[0, inf)")


@dataclass(frozen=True, kw_only=True)
class Settings(TrainingSettings, DataSettings, ModelSettings):
    """The model and the training recipe. Each field is a flag of `cb-ppl vae train` too.

    The defaults are those of a `VAE` on its own. `train` has data, and so defaults to
    `likelihood="auto"`, `prior="mixture"`, `centre=True` and `learning_rate=0.004`.

    - `link="sinh"` passes the decoder's output through `sinh_link`. For a beta it makes the shapes
      exp(output), where `identity` uses the paper's softplus.
    - `standardise` divides by √(the variance + a tenth of the mean variance). It helps tables and
      hurts images; flat rows count as a table.
    - `auto` honours a given `components`, `cells` or `ends`, and refuses one that it cannot apply.
      With `max_logit` or `link="sinh"`, the default likelihood is `cb`.
    - Without `ends`, cobin and beta refuse exact 0s and 1s in continuous data, and the CB warns
      that its likelihood is unbounded. With `ends` they are discretised on data with levels, which
      needs quadrature, and for cobin is too slow for images.
    - The hierarchy takes no `hidden_dim`, `activation`, `missing`, `standardise` or `flows`. In
      `train` it defaults to at least 10 epochs, batches of 32 and the analytic KL. To keep z in
      use, grey images get `dropout=0.15` and colour images `free_bits=3`. Colour images also get
      `learning_rate=0.002` and `weight_decay=0.3`.

    Raises:
        ValueError: if a field is out of its range, or two cannot go together.
    """

    def __post_init__(self) -> None:
        for option in fields(self):
            value = _checked(option, getattr(self, option.name))
            object.__setattr__(self, option.name, value)
        self._check_combinations()

    def _check_combinations(self) -> None:
        if self.likelihood in ("cb-mixture", "logistic-mixture") and self.components < 2:
            raise ValueError(f"For {self.likelihood}, components must lie in [2, 32], not 1.")
        if self.ends and self.likelihood in VAE_COMPARISONS:
            raise ValueError(
                f"{self.likelihood} is kept as it is for the paper's comparisons, so it takes no "
                f"--ends. Use --likelihood auto, or one of {', '.join(VAE_HEADS)}."
            )
        if self.network == "hierarchical":
            for name in _NOT_HIERARCHICAL:
                if getattr(self, name) != getattr(Settings, name):
                    raise ValueError(f"The hierarchical network does not take `{name}`.")
        if self.analytic_kl and self.flows:
            raise ValueError("A guide with flows has no analytic KL: choose one of the two.")
        if self.free_bits and self.flows:
            raise ValueError("Free bits need each latent's own KL, which a guide with flows lacks.")
        if self.importance_samples > 1 and (self.analytic_kl or self.free_bits):
            raise ValueError(
                "The importance-weighted bound has no KL term to compute or to free: "
                "with --importance-samples, give --no-analytic-kl and --free-bits 0."
            )


def refuse_auto(name: str) -> None:
    """Raise if a model that has no data is asked to choose its likelihood."""
    if name == AUTO:
        raise ValueError(
            'likelihood="auto" is chosen from the data, which a VAE on its own does not have. Use '
            "train(data, out), or name a likelihood. Head.for_data(x) shows "
            "which family and options suit some data."
        )


def changes_values(settings: DataSettings) -> bool:
    """True if the data is warped or clipped, and so no longer lies on levels."""
    return bool(settings.warp or settings.clip_data)


def kind_of(option: Field) -> Any:
    """Return a field's type, which is `int` for `int | None`."""
    alternatives = get_args(option.type)
    return alternatives[0] if alternatives else option.type


def _checked(option: Field, value: Any) -> Any:
    """Validate a field's value, and return it in the field's type."""
    if value is None and option.default is None:
        return None
    value = _as_type(option, value)
    valid = option.metadata["valid"]
    if isinstance(valid, tuple):
        one_of(option.name, value, valid)
    elif valid and not _within(value, valid):
        raise ValueError(f"{option.name} must lie in {valid}, not {value}.")
    return value


def _as_type(option: Field, value: Any) -> Any:
    """Convert NumPy's types to Python's, which JSON can hold."""
    kind = kind_of(option)
    with suppress(TypeError, ValueError, OverflowError):
        converted = kind(value)
        is_nan = kind is float and value != value  # the check of the range has a better message
        if converted == value or is_nan:
            return converted
    raise ValueError(f"{option.name} must be of type {kind.__name__}, not {value!r}.")


def _within(value: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    is_above = value >= low if interval.startswith("[") else value > low
    is_below = value <= high if interval.endswith("]") else value < high
    return is_above and is_below
