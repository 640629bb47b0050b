"""Finding a run's columns among those of another table."""

from collections import defaultdict
from collections.abc import Sequence

from ...support.messages import listing


def places_of(wanted: Sequence[str], found: Sequence[str]) -> dict[str, int]:
    """Where each wanted name is among those found. A name that is absent is left out.

    The exact name wins. Letter case is ignored only where that leaves a single pair.
    """
    exact, loose, seekers = defaultdict(list), defaultdict(list), defaultdict(list)
    names = set(wanted)
    for place, name in enumerate(found):
        if name in names:
            exact[name].append(place)
        else:
            loose[name.casefold()].append(place)
    if twice := [name for name, places in exact.items() if len(places) > 1]:
        raise ValueError(f"More than one column is named {listing(twice)}. Rename them.")
    for name in names - exact.keys():
        seekers[name.casefold()].append(name)
    pairs = {name: place for name, (place,) in exact.items()}
    for key, (name, *rivals) in seekers.items():
        if not rivals and len(loose[key]) == 1:
            pairs[name] = loose[key][0]
    return pairs
