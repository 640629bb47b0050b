"""Run `cb-ppl` and send it a signal at the n-th call of a function: NAME N SIGNAL ARGUMENTS…"""

import itertools
import os
import signal
import sys

from cb_models.cli import main
from cb_models.vae import training as training
from cb_models.vae.trainer import Trainer

name, fatal, kind, *arguments = sys.argv[1:]
owner = {"fsync": os, "step": Trainer, "draw_run": training}[name]
original, calls = getattr(owner, name), itertools.count(1)


def interrupted(*args, **kwargs):
    if next(calls) == int(fatal):
        if name == "fsync":
            os.ftruncate(args[0], 100)  # as if only the start had been written
        os.kill(os.getpid(), signal.Signals[kind])
    return original(*args, **kwargs)


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits 'ignore'
setattr(owner, name, interrupted)
sys.exit(main(arguments))
