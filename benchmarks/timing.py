"""Timing that compares like with like."""

import argparse
import itertools
import random
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any

from cb_models.data import Dataset, load_data


def race(
    runners: Mapping[str, Callable[[], Any]],
    rounds: int = 21,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Median CPU seconds of each. They take turns, so that a busy moment slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for turn in range(rounds + 1):
        # What ran before decides whether memory must be paged in, so the order changes.
        for name, run in random.Random(turn).sample(list(runners.items()), len(runners)):
            start = clock()
            run()
            times[name].append(clock() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def each_alone(
    runners: Mapping[str, Callable[[], Any]], turns: int = 5, seconds: float = 0.25
) -> dict[str, float]:
    """Median seconds by the clock, for work so short that the allocator's state would decide.

    In each turn, each runs again and again on its own, as in a training loop.
    """
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(turns):
        for name, run in runners.items():
            run()
            run()
            first = time.perf_counter()
            while (start := time.perf_counter()) < first + seconds:
                run()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def show(title: str, seconds: Mapping[str, float]) -> None:
    """Times, and their ratios to the first."""
    first = next(iter(seconds.values()))
    print(title)
    for name, value in seconds.items():
        print(f"  {name:34} {1e3 * value:10.2f} ms {value / first:8.2f} ×", flush=True)


def data_dir() -> str:
    parser = argparse.ArgumentParser()
    parser.add_argument("--data-dir", default="~/.cache/cb-ppl", help="where MNIST is kept")
    return parser.parse_args().data_dir


def mnist() -> Dataset:
    return load_data("mnist", data_dir=data_dir())


def peak_bytes(run: Callable[[], Any]) -> int:
    """The most that torch holds at once during a call, plus the most that NumPy does."""
    import torch

    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        run()
        _, in_numpy = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return in_numpy + max(itertools.accumulate(changes, initial=0))
