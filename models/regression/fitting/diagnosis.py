"""What users are told of a fit by Laplace's method: boundaries, and a poor approximation."""

from collections.abc import Collection

import numpy as np

from ...support.messages import listing, warn_of_fit
from ..model.sites import SD_LAWS
from ..model.terms.group import Group
from .boundaries import nearest_edge
from .laplace import Laplace
from .search import replaced

_REACH = 2.0
"""The density is checked so many sds from the mode, where a normal one has fallen by 2."""
_LEAST_FALL, _MOST_FALL = 0.8, 5.0
"""These are 2 divided and multiplied by 2.5. Beyond them, that end of an interval is wrong by a
factor of more than √2.5 = 1.6."""
_INSIGNIFICANT_FALL = 1.92
"""A value at which the log likelihood has fallen by less lies within a 95% interval."""
_SURELY_NORMAL = 0.05
"""Over so small an sd of a free coordinate, the curvature hardly changes."""
_MOST_CHECKS, _MOST_CHECKS_WITH_EFFECTS = 24, 6
"""Only the widest parameters are checked, so that the checks cost less than the fit. With random
effects each check is a search of its own."""

_WITH_PRIORS = "use the default priors"


def criticise(laplace: Laplace) -> None:
    """Warn of parameters at or near a boundary, and of a posterior that is far from normal.

    A boundary upsets all the parameters of its term, and only that cause is told.
    """
    for message in dict.fromkeys(_on_boundary(laplace, place) for place in laplace.at_boundary):
        warn_of_fit(message)
    explained = _with_their_terms(laplace, laplace.at_boundary)

    skewed = _find_skewed(laplace, explained)
    for place in sorted([*skewed, *laplace.undetermined]):
        if place not in explained and _is_near_boundary(laplace, place):
            warn_of_fit(_near_boundary(laplace, place))
            explained |= _with_their_terms(laplace, [place])

    undetermined = set(laplace.undetermined) - explained
    if undetermined:
        warn_of_fit(
            f"The data does not determine {_listed(laplace, undetermined)}: the likelihood is as "
            "high at very different values. Each is held where the search left it, with a "
            f"standard error of 0. Simplify the model, or {_WITH_PRIORS}."
        )
        explained |= _with_their_terms(laplace, undetermined)
    poor = set(skewed) - explained
    if poor or not laplace.is_peak:
        where = f" in {_listed(laplace, poor)}" if poor else ""
        warn_of_fit(
            f"The normal approximation is poor{where}: the posterior is skewed or flat. "
            'Use method="nuts", with priors.'
        )


def _listed(laplace: Laplace, places: Collection[int]) -> str:
    names = laplace.marginal.layout.names
    return listing(dict.fromkeys(names[place] for place in sorted(places)))


def _with_their_terms(laplace: Laplace, places: Collection[int]) -> set[int]:
    """Add the places of all parameters that share a random term with one of these."""
    found = set(places)
    for term in laplace.marginal.random:
        own = set(laplace.marginal.layout.indices(term.scale_sites).tolist())
        if own & found:
            found |= own
    return found


def _fall(laplace: Laplace, vector: np.ndarray) -> float:
    """Measure how far the log posterior at a vector lies below its peak."""
    with np.errstate(all="ignore"):
        return laplace.point.value - laplace.marginal.value(vector, laplace.point.effects)


def _find_skewed(laplace: Laplace, skipped: set[int]) -> list[int]:
    """Find the parameters along which the density does not fall about as their draws' does."""
    sds = np.sqrt(np.diag(laplace.covariance))
    most = _MOST_CHECKS_WITH_EFFECTS if laplace.marginal.random else _MOST_CHECKS
    skewed = []
    for place in np.argsort(-sds)[:most].tolist():
        if place in skipped or sds[place] < _SURELY_NORMAL:
            continue
        # The other parameters follow, to their most probable values.
        shift = _REACH * laplace.covariance[place] / sds[place]
        falls = (_fall(laplace, laplace.scale(side * shift)) for side in (-1, 1))
        if not all(_LEAST_FALL < fall < _MOST_FALL for fall in falls):
            skewed.append(place)
    return skewed


def _is_near_boundary(laplace: Laplace, place: int) -> bool:
    edge = nearest_edge(laplace.marginal, laplace.mode, place)
    if edge is None or not laplace.marginal.flat:
        return False
    return _fall(laplace, replaced(laplace.mode, place, edge)) < _INSIGNIFICANT_FALL


def _variance(laplace: Laplace, name: str) -> str:
    """Name the variance of an sd's site, which for a centred intercept is not the reported one."""
    groups = (term for term in laplace.marginal.random if isinstance(term, Group))
    is_centred = any(group.covariance.centred_sd == name for group in groups)
    return f"variance of {name!r}" + (", at the covariates' means," if is_centred else "")


def _on_boundary(laplace: Laplace, place: int) -> str:
    layout = laplace.marginal.layout
    name = layout.names[place]
    if layout.laws[place] in SD_LAWS:
        return (
            f"The {_variance(laplace, name)} is 0 by maximum likelihood: the data varies no more "
            "than it would without that term. It is held at 0, and the other results stand. "
            f"Remove the term, or {_WITH_PRIORS} to get an interval for it."
        )
    if place in laplace.marginal.scale_places:
        is_one_of_many = layout.names.count(name) > 1
        subject = f"A partial correlation in {name!r}" if is_one_of_many else f"The {name!r}"
        return (
            f"{subject} is ±1 by maximum likelihood: one of a level's effects follows from the "
            "rest. It is held there, and the other results stand. Remove a slope, write || for "
            f"no correlation, or {_WITH_PRIORS} to get an interval for it."
        )
    end = "largest" if laplace.mode[place] > 0 else "smallest"
    return (
        f"The {name!r} is at its {end} possible value by maximum likelihood. It is held there, "
        f"with a standard error of 0. To get an interval for it, {_WITH_PRIORS}."
    )


def _near_boundary(laplace: Laplace, place: int) -> str:
    layout = laplace.marginal.layout
    name = layout.names[place]
    if layout.laws[place] in SD_LAWS:
        finding = f"The {_variance(laplace, name)} may be 0"
    elif place in laplace.marginal.scale_places:
        finding = f"The {name!r} may be ±1"
    else:
        finding = f"The {name!r} may be at an end of its range"
    return (
        f"{finding}: the likelihood is nearly as high there. Go by its interval rather than its "
        f"standard error, or {_WITH_PRIORS}."
    )
