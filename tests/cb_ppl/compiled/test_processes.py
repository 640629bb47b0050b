"""Imports, the cache on disk, threads and forks."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from cb_ppl.torch import Head, cb_loss_with_logits, cc_loss_with_logits
from cb_ppl.torch._numba.threads import run_in_threads

from ...support import ROOT, python

LOSS = """
import sys, torch
from cb_ppl.torch import cb_loss_with_logits

def loss(size=2**19):
    return cb_loss_with_logits(torch.zeros(size), torch.zeros(size), levels=2).item()
"""
LOG_2 = "0.693147"


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def results(seed):
    generator, head = (
        torch.Generator().manual_seed(seed),
        Head(components=3, levels=4, cells="learned"),
    )
    output = torch.randn(401, 1002, generator=generator).requires_grad_()
    x = torch.randint(4, output.shape, generator=generator) / 3
    log_probs = [
        cb_loss_with_logits(output, x),
        cc_loss_with_logits(output, torch.eye(401, 1002), "none"),
        head(output).log_prob(x[:, :167]),
    ]
    found = []
    for log_prob in log_probs:
        leaves = output, head.widths
        gradients = torch.autograd.grad(log_prob.sum(), leaves, materialize_grads=True)
        found += [log_prob.detach(), *gradients]
    return found


@pytest.mark.parametrize("count", [3, 16], ids=["in torch's team", "in the pool"])
def test_threads_change_no_digit(threads, count):
    threads(1)
    alone = [results(seed) for seed in range(3)]
    threads(count)
    with ThreadPoolExecutor(3) as callers:
        torch.testing.assert_close(list(callers.map(results, range(3))), alone, rtol=0, atol=0)


@pytest.mark.parametrize("count", [2, 3])
def test_a_task_runs_in_two_threads_at_once_and_its_error_comes_back(threads, count):
    threads(count)
    both, callers = threading.Barrier(2, timeout=60), []

    def task():
        both.wait()
        callers.append(threading.get_ident())
        if threading.get_ident() != here:
            raise MemoryError

    here = threading.get_ident()
    with pytest.raises(MemoryError):
        run_in_threads(task, 2)
    assert len(set(callers)) == 2


def test_a_fault_in_another_threads_shard_is_found(threads):
    threads(2)
    x = torch.zeros(2**19)
    x[-1] = 2
    with pytest.raises(ValueError, match="found 2"):
        cb_loss_with_logits(torch.zeros_like(x), x)


@pytest.mark.slow
def test_numba_waits_for_a_large_call_and_changes_no_state():
    code = """
import os, warnings
def state():
    return list(warnings.filters), dict(os.environ), torch.get_num_threads()
before = state()
loss(1000)
print("numba" in sys.modules)
loss()
print("numba" in sys.modules, state() == before)
"""
    assert python("-c", LOSS + code).split() == ["False", "True", "True"]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_after_a_fork_and_at_exit():
    """The tensors are made beforehand, since torch's own threads do not survive a fork."""
    code = """
import atexit, os, signal
torch.set_num_threads(2)
logits, x = torch.zeros(2**20, requires_grad=True), torch.zeros(2**20)
def show():
    loss = cb_loss_with_logits(logits, x, levels=2)
    torch.autograd.grad(loss, logits)
    print(f"{loss.item():.6f}", flush=True)
show()
torch.set_num_threads(64)  # more than there is work for, so the pool serves
show()
torch.set_num_threads(2)
if not os.fork():
    signal.alarm(60)
    show()
    os._exit(0)
assert os.wait()[1] == 0
torch.set_num_threads(64)
atexit.register(show)
"""
    assert python("-c", LOSS + code).split() == [LOG_2] * 4


@pytest.mark.slow
def test_the_cache_follows_the_sources_and_need_not_be_writable(tmp_path):
    """A file in each folder's place stops even the administrator from writing there."""
    package = tmp_path / "cb_ppl"
    shutil.copytree(ROOT / "cb_ppl", package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in (package / "torch" / "_numba" / "__pycache__", tmp_path / "blocked"):
        blocked.touch()
    code = """
print(f"{loss():.6f}")
from cb_ppl.torch._numba.cb import _blocks
print(sum(_blocks.compiled.stats.cache_hits.values()), len(_blocks.compiled.signatures))
"""

    def run(cache):
        env = {**os.environ, "XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
        env.pop("NUMBA_CACHE_DIR", None)
        return python("-c", LOSS + code, cwd=tmp_path, env=env).split()

    compiled, loaded = [LOG_2, "0", "1"], [LOG_2, "1", "1"]
    assert run(tmp_path / "blocked") == compiled
    assert [run(tmp_path / "home"), run(tmp_path / "home")] == [compiled, loaded]
    with (package / "torch" / "_numba" / "elementary.py").open("a") as source:
        source.write("# changed\n")
    assert run(tmp_path / "home") == compiled
    for index in (tmp_path / "home").rglob("*.nbi"):
        index.write_bytes(b"")
    assert [run(tmp_path / "home"), run(tmp_path / "home")] == [compiled, loaded]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_fork_during_compilation_and_a_full_disk(tmp_path):
    code = """
import os, resource, signal, threading
from numba.core import event
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
torch.set_num_threads(1)
compiling = threading.Event()
class Listener(event.Listener):
    def on_start(self, _):
        compiling.set()
    def on_end(self, _):
        pass
event.register("numba:compile", Listener())
threading.Thread(target=loss).start()
assert compiling.wait(120)
if not os.fork():
    signal.alarm(120)
    print(f"{loss():.6f}", flush=True)
    os._exit(0)
assert os.wait()[1] == 0
"""
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert python("-c", LOSS + code, env=env).split() == [LOG_2]


@pytest.mark.slow
@pytest.mark.parametrize("numba", ["absent", "broken", "off"])
def test_without_a_working_numba(numba, tmp_path):
    if numba == "broken":
        (tmp_path / "numba.py").write_text("raise ImportError('Numba needs an older NumPy')")
    first = "import sys; sys.modules['numba'] = None" if numba == "absent" else ""
    code = """
import warnings
with warnings.catch_warnings(record=True) as caught:
    print(f"{loss():.6f}", f"{loss():.6f}", len(caught))
"""
    env = {**os.environ, "NUMBA_DISABLE_JIT": "1" if numba == "off" else "0"}
    printed = python("-c", first + LOSS + code, cwd=tmp_path, env=env).split()
    assert printed == [LOG_2, LOG_2, "1" if numba == "broken" else "0"]
