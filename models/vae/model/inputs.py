"""What an encoder is given, for torch and JAX alike."""

from cb_ppl.core.arrays import Array, namespace

from ..settings import ModelSettings

_VARIANCE_FLOOR = 0.1
"""This share of the mean variance keeps a nearly constant value from being blown up."""
_LEAST_PRESENT = 0.1
"""An item with a smaller share of its values is scaled up as one with this share is."""
_MASK_SCALE = 0.1
"""It brings the mask's 0s and 1s down to about the size of centred data."""


def _fills_with_mean(settings: ModelSettings) -> bool:
    return settings.missing in ("mean", "masked")


def is_centred(settings: ModelSettings) -> bool:
    """Say whether the encoder's input needs each value's mean."""
    return settings.centre or settings.standardise or _fills_with_mean(settings)


def spread_for(variance: Array) -> Array:
    """Give what `standardise` divides each value by."""
    xp = namespace(variance)
    return xp.sqrt(variance + _VARIANCE_FLOOR * xp.mean(variance))


def encoder_input(
    x: Array,
    missing: Array | None,
    centre: Array | None,
    spread: Array | None,
    settings: ModelSettings,
) -> Array:
    """Fill, centre and scale rows x. A masked encoder gets the data, and then the gaps.

    `missing` is None where x is known to be complete.
    """
    xp = namespace(x)
    if missing is not None:
        filling = centre if _fills_with_mean(settings) else 0.0
        x = xp.where(missing, filling, x)
    if centre is not None:
        x = x - centre
    if spread is not None:
        x = x / spread
    if settings.missing != "masked":
        return x

    # As dropout does, the rest is scaled up, so that sums keep their size however much is missing.
    gaps = xp.astype(missing, x.dtype)
    share = xp.mean(gaps, axis=-1, keepdims=True)
    values = x / (1 - share).clip(_LEAST_PRESENT, None)
    mask = _MASK_SCALE * (gaps - share)
    return xp.concat([values, mask], axis=-1)
