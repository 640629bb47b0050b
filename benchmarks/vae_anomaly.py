"""Train on MNIST without one digit, and see whether that digit's test images score lower."""

import tempfile

from sklearn.metrics import roc_auc_score

from cb_models.data import Dataset
from cb_models.vae import train

from .timing import mnist

PLAIN = {"likelihood": "cb", "prior": "normal", "centre": False, "learning_rate": 0.002}

training, test = mnist().parts
test = test[:1000]
for digit in (0, 1):
    with tempfile.TemporaryDirectory() as out:
        known = Dataset(training[training.labels != digit], test[test.labels != digit])
        run = train(known, out, epochs=3, progress=False, **PLAIN)
    scores = run.score(test).log_likelihood.to_numpy()
    unseen = test.labels == digit
    print(
        f"without {digit}: it scores {scores[unseen].mean():.0f}, the others "
        f"{scores[~unseen].mean():.0f}; AUROC {roc_auc_score(unseen, -scores):.3f}",
        flush=True,
    )
