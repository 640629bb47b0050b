"""What an encoder is given, for torch and JAX alike."""

from cb_ppl.core.arrays import Array, namespace

from ..settings import Settings


def is_centred(settings: Settings) -> bool:
    return settings.centre or settings.standardise or settings.missing in ("mean", "masked")


def spread_for(variance: Array) -> Array:
    """A share of the mean variance keeps a nearly constant value from being blown up."""
    xp = namespace(variance)
    return xp.sqrt(variance + 0.1 * xp.mean(variance))


def encoder_input(
    x: Array, missing: Array | None, centre: Array | None, spread: Array | None, settings: Settings
) -> Array:
    """For rows x. A masked encoder gets twice as many values: the data, and then the gaps.

    `missing` is None where x is known to be complete.
    """
    xp = namespace(x)
    if missing is not None:
        x = xp.where(missing, centre if settings.missing in ("mean", "masked") else 0.0, x)
    if centre is not None:
        x = x - centre
    if spread is not None:
        x = x / spread
    if settings.missing != "masked":
        return x
    # As dropout does, the rest is scaled up, so that sums keep their size however much is missing.
    gaps = xp.astype(missing, x.dtype)
    share = xp.mean(gaps, axis=-1, keepdims=True)
    return xp.concat([x / (1 - share).clip(0.1, None), 0.1 * (gaps - share)], axis=-1)
