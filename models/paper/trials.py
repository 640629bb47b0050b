"""The presets, and a trial: one trained and evaluated VAE, which several parts may share."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Dataset, Items, load_data
from ..data.items import has_fingerprint
from ..support.files import read_json, write_json, write_with
from ..support.messages import as_trials

if TYPE_CHECKING:
    from sklearn.neural_network import MLPClassifier

    from ..vae import Run

MEASURES = {
    "elbo": "ELBO",
    "log_likelihood": "log likelihood (k = 100)",
    "bits_per_dim": "bits per dimension",
    "inception_samples": "inception score, samples",
    "inception_parameters": "inception score, parameters",
    "knn_accuracy": "15-NN accuracy",
}
SHOWN = 36
"""The number of samples that each trial keeps, for Figure 2."""

CLIP = 9.21
"""The paper keeps λ in [1e-4, 1 − 1e-4], which is |η| ≤ 9.21."""

_PROTOCOL = {
    "prior": "normal",
    "centre": False,
    "activation": "relu",
    "link": "identity",
    "mean_bias": False,
    "dropout": 0.1,
    "analytic_kl": True,
    "learning_rate": 1e-3,
    "weight_decay": 0.0,
    "schedule": "constant",
    "clip_gradient": "value",
}
"""The authors' training, from their repository github.com/cunningham-lab/cb_and_cc."""

_LONG_COLOUR = {
    "batch_size": 50,
    "centre": True,
    "mean_bias": True,
    "kl_warmup": 1.0,
    "schedule": "cosine",
    "clip_gradient": "norm",
}
"""A gentler start for the same model. From the authors' own, most of the encoder's last ReLUs die
within fifty steps, and further epochs gain little."""


@dataclass(frozen=True)
class Preset:
    """How much data, how many trials and how many epochs a reproduction takes."""

    name: str
    grey: str
    colour: str
    warps: tuple[float, ...]
    betas: tuple[float, ...]
    seeds: int
    epochs: int
    long_epochs: int
    """The epochs of the one model that is compared with the published ELBO."""
    batch_size: int
    weighted_items: int | None
    colour_items: tuple[int, int] | None = None
    """How many colour images to train and to test on; all if None."""
    long_colour_epochs: int = 30
    hidden_dim: int = 500
    em_components: int = 10
    em_rows: int = 10_000
    em_repeats: int = 10

    def data(self, colour: bool) -> tuple[str, tuple[int, int] | None]:
        """Return the source of the grey or the colour images, and how many of them to use."""
        return (self.colour, self.colour_items) if colour else (self.grey, None)


PRESETS = {
    "smoke": Preset(
        "smoke",
        grey="digits",
        colour="digits",
        warps=(-0.25, 0.0),
        betas=(1, 4),
        seeds=2,
        epochs=1,
        long_epochs=3,
        batch_size=128,
        weighted_items=20,
        colour_items=(300, 100),
        long_colour_epochs=2,
        hidden_dim=32,
        em_components=3,
        em_rows=1000,
        em_repeats=2,
    ),
    "laptop": Preset(
        "laptop",
        grey="mnist",
        colour="cifar10",
        warps=(-0.5, -0.25, 0.0, 0.2, 0.4),
        betas=(1, 2, 4),
        seeds=2,
        epochs=5,
        long_epochs=50,
        batch_size=128,
        weighted_items=1000,
        colour_items=(20_000, 5000),
    ),
    "full": Preset(
        "full",
        grey="mnist",
        colour="cifar10",
        warps=tuple(step / 10 for step in range(-5, 6)),
        betas=(0.5, 1, 2, 4, 8),
        seeds=10,
        epochs=100,
        long_epochs=200,
        batch_size=50,
        weighted_items=None,
        long_colour_epochs=200,
    ),
}

_classifiers: dict[tuple[Dataset, float, float], "MLPClassifier"] = {}
"""Trials on the same data, with the same warp and clip, share one."""
_has_fingerprint = lru_cache(maxsize=4)(has_fingerprint)


@lru_cache(maxsize=2)
def dataset(source: str, sizes: tuple[int, int] | None, data_dir: Path | None) -> Dataset:
    data = load_data(source, data_dir=data_dir)
    if data.test is None or data.train.labels is None or data.test.labels is None:
        raise ValueError(f"{source} must have a training and a test part, both with labels.")
    return data if sizes is None else Dataset(*map(Items.at_most, data.parts, sizes))


@dataclass(frozen=True)
class Trial:
    """What sets one VAE of the sweep apart from the others."""

    likelihood: str
    seed: int
    warp: float = 0.0
    colour: bool = False
    beta: float = 1.0
    flows: int = 0
    clipped: bool = True
    long: bool = False

    def folder(self, out: Path) -> Path:
        data = "colour" if self.colour else "grey"
        variant = f"warp{self.warp:g}_beta{self.beta:g}_flows{self.flows}"
        if not self.clipped:
            variant += "_unclipped"
        if self.long:
            variant += "_long"
        return out / "trials" / f"{data}_{self.likelihood}_{variant}_seed{self.seed}"

    def settings(self, preset: Preset) -> dict[str, Any]:
        long_epochs = preset.long_colour_epochs if self.colour else preset.long_epochs
        settings = _PROTOCOL | {
            "likelihood": self.likelihood,
            "network": "conv" if self.colour else "dense",
            "hidden_dim": preset.hidden_dim,
            "max_logit": CLIP if self.clipped else None,
            "flows": self.flows,
            "analytic_kl": not self.flows,
            "beta": float(self.beta),
            "warp": self.warp,
            # Only a negative warp makes exact 0s and 1s, which a beta cannot score.
            "clip_data": 1e-4 if self.likelihood.startswith("beta") and self.warp < 0 else 0.0,
            "epochs": long_epochs if self.long else preset.epochs,
            "batch_size": preset.batch_size,
            "seed": self.seed,
        }
        return settings | _LONG_COLOUR if self.long and self.colour else settings

    def stored(
        self, preset: Preset, out: Path, data_dir: Path | None
    ) -> list[dict[str, Any]] | None:
        """Return its row of results if it has finished. The Bernoulli has a second, with μ⁻¹."""
        path = self.folder(out) / "result.json"
        if not path.exists():
            return None
        from ..vae import Settings, description

        run = description.read(path.parent)
        if not self.settings(preset).items() <= asdict(Settings(**run["settings"])).items():
            raise ValueError(f"{out} holds trials of another preset. Choose another --out.")
        data = dataset(*preset.data(self.colour), data_dir)
        if not _has_fingerprint(data.train, run["fingerprint"]):
            raise ValueError(f"{out} holds trials on other images. Choose another --out.")
        return [asdict(self) | row for row in read_json(path)["rows"]]

    def run(self, preset: Preset, out: Path, data_dir: Path | None) -> None:
        """Train and measure it, resuming from any checkpoint, and store the result."""
        from ..vae import folder, load_run, train

        data = dataset(*preset.data(self.colour), data_dir)
        path = self.folder(out)
        settings = self.settings(preset)
        try:
            # That a short trial or a wrong likelihood learns little is a finding, not a fault.
            with as_trials():
                runs = [train(data, path, resume=True, progress=False, **settings)]
            if self.likelihood == "bernoulli":
                runs.append(load_run(path, corrected=True))
            rows = [self._measure(run, data, preset) for run in runs]
            shown = runs[0].sample(SHOWN, kind="parameter")
            write_with(path / "parameters.npy", lambda buffer: np.save(buffer, shown))
        except FloatingPointError:
            rows = [{"diverged": True}]
        write_json(path / "result.json", {"rows": rows})
        (path / folder.CHECKPOINT).unlink(missing_ok=True)

    def _measure(self, run: "Run", data: Dataset, preset: Preset) -> dict[str, Any]:
        from ..vae.evaluation import evaluate, fit_classifier

        assert data.test is not None
        key = data, self.warp, run.vae.settings.clip_data
        if key not in _classifiers:
            _classifiers[key] = fit_classifier(run.vae, data.train)
        # The paper takes the importance-weighted estimate for its Figure 4 alone.
        is_plain = self == Trial(self.likelihood, self.seed, self.warp)
        weighted = is_plain and self.likelihood in ("cb", "bernoulli")
        results = evaluate(
            run.vae,
            data.train,
            data.test,
            draws=100 if weighted else 1,
            weighted_items=preset.weighted_items if weighted else 1,
            seed=self.seed,
            classifier=_classifiers[key],
        )
        row = {name: results[name] for name in MEASURES}
        if not weighted:
            row["log_likelihood"] = None
        if not np.isfinite([value for value in row.values() if value is not None]).all():
            raise FloatingPointError
        return {"likelihood": run.vae.settings.likelihood, "diverged": False, **row}
