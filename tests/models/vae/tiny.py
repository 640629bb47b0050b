"""The smallest run, for tests of all that lies around the training."""

import numpy as np

TINY = {"epochs": 1, "hidden_dim": 4, "latent_dim": 2, "progress": False}
X = np.random.default_rng(0).uniform(0.1, 0.9, (40, 3))
