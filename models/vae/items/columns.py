"""Finding a run's columns among those of another table."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ...support.messages import listing


def places_of(wanted: Sequence[str], found: Sequence[str]) -> dict[str, int]:
    """Find each wanted name among those found. A name that is absent is left out.

    The exact name wins. Letter case is ignored only where that leaves a single pair.
    """
    names = set(wanted)
    exact: dict[str, list[int]] = defaultdict(list)
    unclaimed: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(found):
        if name in names:
            exact[name].append(place)
        else:
            unclaimed[name.casefold()].append(place)
    if twice := [name for name, places in exact.items() if len(places) > 1]:
        raise ValueError(f"More than one column is named {listing(twice)}. Rename them.")

    pairs = {name: places[0] for name, places in exact.items()}
    seeking = names - exact.keys()
    seekers = Counter(name.casefold() for name in seeking)
    for name in seeking:
        places = unclaimed[name.casefold()]
        if len(places) == seekers[name.casefold()] == 1:
            pairs[name] = places[0]
    return pairs
