"""Three trials of the paper's sweep, run again beside the figures of both seeds in the report.

python -m benchmarks.paper_trials MNIST_FOLDER CIFAR_FOLDER
"""

import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from cb_models.paper.trials import PRESETS, Trial

from .commits import ROOT

TRIALS = Trial("cb", seed=0), Trial("bernoulli", seed=0), Trial("cb", seed=0, colour=True)
MEASURES = ["elbo", "knn_accuracy"]

data_dir, cifar_dir = map(Path, sys.argv[1:])
preset = replace(PRESETS["laptop"], colour=str(cifar_dir))
reported = pd.read_csv(ROOT / "docs" / "paper" / "results.csv")
for trial in TRIALS:
    with tempfile.TemporaryDirectory() as out:
        trial.run(preset, Path(out), data_dir)
        again = pd.DataFrame(trial.stored(preset, Path(out), data_dir)[:1], ["again"])
    options = pd.Series(asdict(trial)).drop("seed")
    both_seeds = reported[(reported[options.index] == options).all(axis=1)].set_index("seed")
    print(trial, pd.concat([both_seeds, again])[MEASURES], sep="\n", flush=True)
