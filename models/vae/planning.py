"""Planning a new, resumed or continued run: its data, its defaults and its description."""

import math
from dataclasses import asdict, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from cb_ppl.survey import Tally, channels_change_together

from ..data import Dataset, Items
from ..data.items import has_missing
from ..support.choices import DATA_OPTIONS, VAE_COMPARISONS, VAE_MIXTURES, take
from ..support.messages import warn_of_data, warn_of_fit
from . import loading
from .batches import hold_out, survey
from .choosing import acts_on_logits, chosen_settings, ineffective, levels_for, likelihood_for
from .conditions import Kinds, columns_named, kinds_among
from .description import Description, Origin, absolute, ignored_learned_bins, read, source_of
from .loading import (
    fingerprint_of,
    is_deterministic,
    is_training_data,
    open_like,
    reading_like,
    with_conditions,
)
from .settings import AUTO, LIKELIHOOD_OPTIONS, RECIPE, ModelSettings, Settings, is_colour

_MIN_STEPS, _MAX_EPOCHS = 1000, 300
"""Up to these, held-out ELBOs still rose on four small tables and the digits."""
_TABLE_DROPOUT = 0.1
"""Without it, the default epochs overfit a small table, and intervals get too narrow."""
_FEW_ITEMS = 20
_MANY_IMAGES, _LONGEST_SIDE = 50_000, 32
_SMALL_BATCH, _FEW_EPOCHS = 32, 10
_DETAIL_DROPOUT, _TOP_FREE_BITS = 0.15, 3.0
"""They keep the hierarchy's top latents in use, for grey images and for colour ones."""
_COLOUR_RECIPE = {"learning_rate": 0.002, "weight_decay": 0.3}
"""On photographs, the usual values let the hierarchy's weights grow until its loss explodes."""
_CHANGING = (
    "The items change from one reading to the next, by random numbers that are not torch's, so "
    "this run cannot be resumed. Take the transforms from torchvision, or draw with torch.rand."
)


class Plan(NamedTuple):
    dataset: Dataset
    description: Description
    tally: Tally | None
    """The training items' statistics. A run that resumes from a checkpoint needs none."""


def describe_new(
    data: Any, condition: Any, kinds: Kinds, own: dict[str, Any], options: dict[str, Any]
) -> Plan:
    """Describe a new run. `own` holds the user's encoder and decoder, where given."""
    reading, given = _split(options)
    if names := columns_named(condition):
        reading["covariates"] = names
    if data is None:
        raise ValueError("Give the data to train on.")
    if own and "keep_shape" not in reading:
        dataset, conditions = loading.load_for(own.get("encoder"), data, condition, kinds, reading)
    else:
        dataset, conditions = loading.load(data, condition, kinds, reading)
    settings = _defaults(own, given) | given
    if not own and _suits_the_hierarchy(dataset.train, given):
        settings["network"] = "hierarchical"
    if settings.get("network") == "hierarchical":
        defaults = _for_the_hierarchy(dataset.train, given)
        settings |= {name: value for name, value in defaults.items() if name not in given}
    own_networks = list(own)
    is_auto = settings["likelihood"] == AUTO
    # A decoder made for auto's choice returns a head's outputs, not plain logits.
    if "decoder" in own_networks and not is_auto:
        settings.setdefault("link", "identity")
    _refuse_missing(settings, dataset.train)
    if settings.get("missing", "auto") == "auto" and has_missing(dataset.train):
        settings["missing"] = "mean" if "encoder" in own_networks else "masked"
    items = dataset.train
    if "epochs" not in given:
        settings["epochs"] = _enough_epochs(len(items), Settings(**settings))
    if settings.get("missing") == "masked" and "encoder" not in own_networks:
        settings.setdefault("standardise", len(items.shape) == 1)  # images do not gain by it
        if len(items.shape) == 1 and not own and "epochs" not in given:
            settings.setdefault("dropout", _TABLE_DROPOUT)
    resolved, tally = _resolve_settings(settings, given, dataset, _levels(items))
    description: Description = {
        "settings": resolved,
        "auto_likelihood": is_auto,
        "shape": list(items.shape),
        "levels": _levels(items),
        "columns": None if items.columns is None else list(items.columns),
        "empty": list(range(math.prod(items.shape))),  # until the items are surveyed
        "conditions": None if conditions is None else asdict(conditions),
        "own_networks": own_networks,
        "init_from": None,
        **_of_data(data, reading, items),
    }
    return Plan(dataset, description, tally)


def _defaults(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Return the default recipe, less the parts that clash with the user's networks or options."""
    defaults = dict(RECIPE)
    if "encoder" in own:  # it expects the raw values
        defaults["centre"] = False
    # A finished module has one output for each value, and only a CB has logits to link or clip.
    if isinstance(own.get("decoder"), nn.Module) or acts_on_logits(given):
        defaults["likelihood"] = "cb"
    return defaults


def _suits_the_hierarchy(items: Items, given: dict[str, Any]) -> bool:
    """True for data like MNIST, where the hierarchy wins, if no model setting is given."""
    is_shaped = any(given.get(option.name, AUTO) != AUTO for option in fields(ModelSettings))
    is_grey = len(items.shape) == 2 and max(items.shape) <= _LONGEST_SIDE
    return is_grey and len(items) >= _MANY_IMAGES and not (is_shaped or has_missing(items))


def _for_the_hierarchy(items: Items, given: dict[str, Any]) -> dict[str, Any]:
    """Return the hierarchy's own defaults."""
    is_one_draw = given.get("importance_samples", 1) == 1
    defaults = {"batch_size": _SMALL_BATCH, "epochs": _FEW_EPOCHS, "analytic_kl": is_one_draw}
    if not is_colour(items.shape):
        return defaults | {"dropout": _DETAIL_DROPOUT}
    return defaults | _COLOUR_RECIPE | {"free_bits": _TOP_FREE_BITS if is_one_draw else 0.0}


def _refuse_missing(settings: dict[str, Any], items: Items) -> None:
    for name, value in {"network": "hierarchical", "likelihood": "logistic-coupled"}.items():
        if settings.get(name) == value and has_missing(items):
            raise ValueError(f"The {value} {name} takes no missing values, and this data has some.")


def _enough_epochs(items: int, settings: Settings) -> int:
    """Small data has few steps in an epoch, and so needs more epochs."""
    epochs = math.ceil(_MIN_STEPS / math.ceil(items / settings.batch_size))
    return min(max(epochs, settings.epochs), _MAX_EPOCHS)


def _resolve_settings(
    settings: dict[str, Any], given: dict[str, Any], dataset: Dataset, levels: int
) -> tuple[dict[str, Any], Tally]:
    """Survey the data, and resolve any `auto`. `settings` includes the user's `given` ones."""
    whole = Settings(**settings)
    training, validation = hold_out(dataset, whole)
    scored_levels, is_auto = levels_for(whole, levels), whole.likelihood == AUTO
    discrete = scored_levels if is_auto else likelihood_for(whole, levels, training.shape).discrete
    tally = survey(training, whole, bool(discrete))
    if is_auto:
        chosen = chosen_settings(tally, scored_levels, given)
        if chosen["likelihood"] == "beta" and "ends" not in given:  # it cannot score a held-out 0
            held_out = (
                survey(items, whole, False) for items in (validation, dataset.test) if items
            )
            chosen["ends"] |= any(part.boundary_fraction > 0 for part in held_out)
        if whole.network == "hierarchical" and _gains_by_coupling(training, chosen, scored_levels):
            chosen |= {"likelihood": "logistic-coupled", "cells": given.get("cells", "equal")}
        whole = Settings(**settings | chosen)
    for sentence in ineffective(likelihood_for(whole, levels, dataset.train.shape), given):
        warn_of_fit(sentence)
    return asdict(whole), tally


def _gains_by_coupling(items: Items, chosen: dict[str, Any], levels: int) -> bool:
    is_logistic = chosen["likelihood"].startswith("logistic") and not chosen["ends"]
    if not (is_logistic and levels and is_colour(items.shape)):
        return False
    return channels_change_together(items.at_most(_FEW_ITEMS).read().reshape(-1, 3))


def describe_resumed(
    stored: Description, data: Any, condition: Any, kinds: Kinds, options: dict[str, Any]
) -> Plan:
    """Open the data of a stored run, and check that neither it nor any option has changed."""
    reading, settings = _split(options)
    if settings.get("likelihood") == AUTO and stored["auto_likelihood"]:
        del settings["likelihood"]
    if settings.get("cells") == "learned" and ignored_learned_bins(stored):
        del settings["cells"]
        warn_of_fit(
            "This run began when --cells learned had no effect on logistic, so it goes on with "
            "equal bins. To learn them, give the finished run to --init-from."
        )
    _check_same(stored, settings, Settings, "can only be resumed so")
    _check_kinds(stored, kinds)
    with reading_like(stored, _source(stored, data), reading) as dataset:
        dataset = with_conditions(dataset, stored, _values(condition))
    if (levels := _levels(dataset.train)) != stored["levels"]:
        raise ValueError(
            f"The run was started on data with {stored['levels'] or 'no'} levels, and this has "
            f"{levels or 'none'}: it is not the data that the run was started with."
        )
    if not is_training_data(dataset, stored):
        other = "This is not the data that the run was started with."
        raise ValueError(other if is_deterministic(dataset.train) else _CHANGING)
    return Plan(dataset, stored.copy(), None)


def describe_continued(
    folder: Path, data: Any, condition: Any, kinds: Kinds, options: dict[str, Any]
) -> Plan:
    """Describe a run that starts from an earlier one, with its settings unless others are given."""
    earlier = read(folder)
    reading, given = _split(options)
    others = {name: value for name, value in given.items() if name not in LIKELIHOOD_OPTIONS}
    _check_same(earlier, others, ModelSettings, "its weights fit no other model")
    _check_kinds(earlier, kinds)
    began = asdict(Settings(**earlier["settings"]))
    was_auto = earlier["auto_likelihood"]
    settings = _inherited(began, given.get("likelihood"), was_auto) | given
    settings["missing"] = began["missing"]  # a given "auto" means the run's earlier choice
    is_changed = any(settings[name] != began[name] for name in LIKELIHOOD_OPTIONS)

    data = _source(earlier, data)
    # Another likelihood is not bound to the levels of the earlier one.
    dataset = open_like(earlier, data, reading, _values(condition), any_levels=is_changed)
    _refuse_missing(settings, dataset.train)
    levels = _levels(dataset.train) if is_changed else earlier["levels"]
    resolved, tally = _resolve_settings(settings, given, dataset, levels)
    description: Description = {
        **earlier,
        "settings": resolved,
        "auto_likelihood": given.get("likelihood") == AUTO,
        "levels": levels,
        "init_from": absolute(folder),
        **_of_data(data, earlier["reading"] | reading, dataset.train),
    }
    return Plan(dataset, description, tally)


def _inherited(began: dict[str, Any], likelihood: str | None, was_auto: bool) -> dict[str, Any]:
    """Return an earlier run's settings, less its warm-up and any that the likelihood refuses."""
    settings = began | {"kl_warmup": 0.0}
    if was_auto and likelihood not in (None, began["likelihood"]):  # they went with auto's choice
        settings |= {name: getattr(Settings, name) for name in ("components", "cells", "ends")}
    if likelihood in VAE_MIXTURES and settings["components"] == 1:
        settings["components"] = Settings.components
    if likelihood in VAE_COMPARISONS:
        settings["ends"] = False
    return settings


def _values(condition: Any) -> Any:
    """Return the values in a `condition=`, or None if it gives names."""
    return None if columns_named(condition) else condition


def _levels(items: Items) -> int:
    """Return the largest number of levels among the items, or 0 if any has none."""
    return int(items.levels.max() if items.levels.all() else 0)


def _source(description: Description, data: Any) -> Any:
    if data is None and description["source"] is None:
        raise ValueError("Give the data to train on: this run was not started from a file.")
    return description["source"] if data is None else data


def _of_data(data: Any, reading: dict[str, Any], items: Items) -> Origin:
    if not is_deterministic(items):
        warn_of_data(_CHANGING)
    if reading.get("data_dir"):
        reading = reading | {"data_dir": absolute(reading["data_dir"])}
    return {"source": source_of(data), "reading": reading, "fingerprint": fingerprint_of(items)}


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the options of `load_data` from the settings, and refuse unknown ones."""
    known = [*(option.name for option in fields(Settings)), *DATA_OPTIONS]
    for name in options.keys() - known:
        matches = get_close_matches(name, known, 1)
        guess = f" Did you mean {matches[0]!r}?" if matches else ""
        raise ValueError(f"There is no option {name!r}.{guess} See Settings and load_data.")
    settings = dict(options)
    return take(settings, DATA_OPTIONS), settings


def _check_kinds(stored: Description, kinds: Kinds) -> None:
    codings = stored["conditions"]["codings"] if stored["conditions"] else []
    began = {coding["name"]: "levels" in coding for coding in codings}
    for name, is_factor in kinds_among(kinds, list(began)).items():
        if is_factor != began[name]:
            kind = "labels" if began[name] else "numeric"
            raise ValueError(
                f"The run takes the condition {name!r} as {kind}. To change that, train a new one."
            )


def _check_same(
    stored: Description, given: dict[str, Any], fixed: type[ModelSettings], consequence: str
) -> None:
    """Refuse given settings that are fields of `fixed`, and differ from the run's."""
    began = asdict(Settings(**stored["settings"]))
    changed = []
    for name, value in given.items():
        is_resolved = name == "missing" and value == "auto"  # the run stores what auto chose
        if hasattr(fixed, name) and value != began[name] and not is_resolved:
            changed.append(f"{name}={began[name]}")
    if changed:
        raise ValueError(f"The run was started with {', '.join(changed)}, and {consequence}.")
