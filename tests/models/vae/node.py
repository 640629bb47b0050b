"""Run `cb-ppl` under torchrun, and name each file that it writes: STEP ARGUMENTS…

At that step, unless it is 0, the node dies: both this process and the agent that started it.
"""

import itertools
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import torch

from cb_models.cli import main
from cb_models.vae import training
from cb_models.vae.trainer import Trainer

STEP = Trainer.step


def step_with_shared_noise(trainer, batch, weight, elapsed, pace):
    """Give an item the same noise in any process. Other noise moves a short run's ELBO by nats."""
    shape = trainer.settings.batch_size, trainer.vae.latent_dim
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(hash(elapsed)))
    own = noise[trainer.fabric.global_rank :: trainer.fabric.world_size]
    with mock.patch(
        "torch.distributions.normal._standard_normal", lambda size, **_: own[: size[0]]
    ):
        return STEP(trainer, batch, weight, elapsed, pace)


def run_node(fatal, *arguments):
    out = next(one.removeprefix("--out=") for one in arguments if one.startswith("--out="))
    agent, steps = os.getppid(), itertools.count(1)

    def step(*args):
        if next(steps) == int(fatal):
            os.kill(agent, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        return step_with_shared_noise(*args)

    def name_writes(event, details):
        """Each file is written under another name, and then renamed."""
        if event == "os.rename" and Path(details[1]).is_relative_to(out):
            print("Writing", Path(details[1]).name)

    Trainer.step = step
    training.draw_run = lambda *_: None  # drawing would take most of the time
    sys.addaudithook(name_writes)
    return main(list(arguments))


if __name__ == "__main__":
    sys.exit(run_node(*sys.argv[1:]))
