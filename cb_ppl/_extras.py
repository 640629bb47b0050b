"""The optional extras, and what to say when one is missing."""

import sys
from importlib import import_module
from importlib.util import find_spec

_MODULES = {
    "torch": ("torch",),
    "jax": ("jax", "jaxlib"),
    "pyro": ("torch", "pyro"),
    "numpyro": ("jax", "jaxlib", "numpyro"),
    "models": (
        "arviz",
        "filelock",
        "formulaic",
        "h5netcdf",
        "h5py",
        "imagecodecs",
        "joblib",
        "matplotlib",
        "openpyxl",
        "pandas",
        "PIL",
        "pyarrow",
        "safetensors",
        "scipy",
        "sklearn",
        "tifffile",
        "tqdm",
        "xarray",
        "xlrd",
    ),
    "dask": ("dask", "distributed"),
    "lightning": ("lightning_fabric",),
}


def installed(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require(*extras: str) -> None:
    """Raise one error that names all the missing extras. Call it before their first import."""
    if missing := [extra for extra in extras if not installed(extra)]:
        raise ModuleNotFoundError(
            f"This needs the {' and '.join(missing)} extra{'s' if missing[1:] else ''}. "
            f'In a clone of cb-ppl, run: pip install ".[{",".join(missing)}]"',
            name=missing[0],
        )
    if "pyro" in extras and "torch" in sys.modules and "pyro" not in sys.modules:
        _import_pyro()


def _import_pyro() -> None:
    """Pyro's import turns torch's validation on, where the user may have turned it off."""
    distribution = import_module("torch.distributions").Distribution
    validates = distribution._validate_args  # torch has a setter, but no getter
    import_module("pyro")
    distribution.set_default_validate_args(validates)
