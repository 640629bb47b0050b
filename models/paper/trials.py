"""One trained and evaluated VAE of a sweep. Parts that need the same trial share it."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Dataset, Items, load_data
from ..data.items import has_fingerprint
from ..support.files import read_json, write_json, write_with
from ..support.messages import as_trials
from .presets import CLIP, LONG_COLOUR, PROTOCOL, Preset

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
"""So many samples of each trial are kept, for Figure 2."""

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
        settings = PROTOCOL | {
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
        return settings | LONG_COLOUR if self.long and self.colour else settings

    def stored(
        self, preset: Preset, out: Path, data_dir: Path | None
    ) -> list[dict[str, Any]] | None:
        """Give its rows of results, if it has ended. A Bernoulli trial has a second, with μ⁻¹."""
        path = self.folder(out) / "result.json"
        if not path.exists():
            return None
        from ..vae import Settings
        from ..vae.storage import description

        run = description.read(path.parent)
        if not self.settings(preset).items() <= asdict(Settings(**run["settings"])).items():
            raise ValueError(f"{out} holds trials of another preset. Choose another --out.")
        data = dataset(*preset.data(self.colour), data_dir)
        if not _has_fingerprint(data.train, run["fingerprint"]):
            raise ValueError(f"{out} holds trials on other images. Choose another --out.")
        return [asdict(self) | row for row in read_json(path)["rows"]]

    def run(self, preset: Preset, out: Path, data_dir: Path | None) -> None:
        """Train and measure it, going on from any checkpoint, and store the result."""
        from ..vae import load_run, train
        from ..vae.storage import folder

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
        from ..vae.results.evaluation import evaluate, fit_classifier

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
