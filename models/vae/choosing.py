"""From settings to a likelihood: by name, or for `likelihood="auto"` from the data."""

from collections.abc import Mapping
from typing import Any

from cb_ppl.heads import choose
from cb_ppl.survey import Tally

from ..support.choices import VAE_COMPARISONS, VAE_HEADS, VAE_MIXTURES
from ..support.messages import one_of
from .likelihoods import Likelihood
from .settings import ModelSettings, Settings, changes_values, refuse_auto


def levels_for(settings: Settings, levels: int | None) -> int:
    """Return the number of levels that the likelihood sees: none after warping or clipping."""
    return 0 if changes_values(settings) else levels or 0


def likelihood_for(settings: Settings, levels: int | None, shape: tuple[int, ...]) -> Likelihood:
    """Make the likelihood that the settings name, for items of this shape and levels."""
    name = settings.likelihood
    refuse_auto(name)
    one_of("likelihood", name, [*VAE_HEADS, *VAE_COMPARISONS])
    kind = Likelihood
    if name in VAE_COMPARISONS:
        from .comparisons import COMPARISONS

        kind = COMPARISONS[name]
    return kind(settings, levels_for(settings, levels), shape)


def chosen_settings(tally: Tally, levels: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """Choose `likelihood`, `components`, `cells` and `ends`. The `given` ones override the choice.

    Raises:
        ValueError: if a given setting would have no effect on the likelihood that is chosen.
    """
    design = choose(tally, levels)
    chosen = {name: getattr(design, name) for name in ("components", "cells", "ends")}
    chosen |= {name: given[name] for name in chosen if name in given}
    name = design.family.name
    if chosen["components"] > 1:
        name = f"{name}-mixture"
    elif name == "cb" and levels:
        name = "cb-binned"

    if name not in VAE_HEADS:
        raise ValueError(
            f"For this data, auto chooses {design.family.name}, which the trainer does not mix. "
            f"Leave out --components, or name {' or '.join(VAE_MIXTURES)}."
        )
    if chosen["cells"] == "learned" and not levels:
        raise ValueError(
            "Learned bins need data that lies on levels, and is not warped or clipped. Give their "
            "number with --levels, or leave out --cells."
        )
    if acts_on_logits(given) and design.family.name != "cb":
        raise ValueError(
            f"For this data, auto chooses {name}, which has no logits for --link or --max-logit "
            "to act on. Leave those out, or name a likelihood of the CB's family."
        )
    return {"likelihood": name, **chosen}


def acts_on_logits(given: Mapping[str, Any]) -> bool:
    """True if any given setting acts on a CB's logits alone."""
    return given.get("max_logit") is not None or given.get("link") == "sinh"


def as_flags(likelihood: Likelihood) -> str:
    """Return the command-line flags that select this likelihood."""
    settings = likelihood.settings
    flags = [f"--likelihood {settings.likelihood}"]
    if settings.likelihood in VAE_MIXTURES:
        flags.append(f"--components {settings.components}")
    if _learns_bins(likelihood):
        flags.append("--cells learned")
    if settings.ends:
        flags.append("--ends")
    return " ".join(flags)


def ineffective(likelihood: Likelihood, given: Mapping[str, Any]) -> list[str]:
    """Return a message for each given setting that has no effect on this likelihood."""
    name = likelihood.settings.likelihood
    found = []
    # A stored run's settings, given whole, hold the default whatever their likelihood is.
    is_deliberate = given.get("components", 1) not in (1, ModelSettings.components)
    if is_deliberate and name not in VAE_MIXTURES:
        found.append(f"--components has no effect on {name}, only on {' and '.join(VAE_MIXTURES)}.")
    if given.get("cells") == "learned" and not _learns_bins(likelihood):
        found.append(
            f"--cells learned has no effect on {name} here. It needs data on levels, and a "
            "discretised likelihood, such as the one that --likelihood auto chooses."
        )
    if given.get("least_log_scale") is not None and not name.startswith("logistic"):
        found.append(f"--least-log-scale has no effect on {name}, only on the logistics.")
    if acts_on_logits(given) and name.startswith(("logistic", "gaussian")):
        found.append(f"--link and --max-logit have no effect on {name}, which has no logits.")
    if "ends" in given and not given["ends"] and name in VAE_HEADS and VAE_HEADS[name].ends:
        found.append(f"--no-ends has no effect on {name}, which is always zero and one inflated.")
    return found


def _learns_bins(likelihood: Likelihood) -> bool:
    return "widths" in likelihood.initial_weights()
