"""What an encoder is given for data with missing cells, for torch and JAX alike."""

from cb_ppl.core.arrays import Array, namespace

from .settings import Settings


def is_centred(settings: Settings) -> bool:
    return settings.centre or settings.missing in ("mean", "masked")


def encoder_input(
    x: Array, missing: Array | None, centre: Array | None, settings: Settings
) -> Array:
    """For rows x. A masked encoder gets twice as many values: the data, and then the gaps."""
    xp = namespace(x)
    if missing is None:  # known to be complete
        return x if centre is None else x - centre
    if centre is None:
        return xp.where(missing, 0.0, x)
    x = xp.where(missing, 0.0 if settings.missing in ("mean", "masked") else -centre, x - centre)
    if settings.missing != "masked":
        return x
    # As dropout does, the rest is scaled up, so that sums keep their size however much is missing.
    gaps = xp.astype(missing, x.dtype)
    share = xp.mean(gaps, axis=-1, keepdims=True)
    return xp.concat([x / (1 - share).clip(0.1, None), 0.1 * (gaps - share)], axis=-1)
