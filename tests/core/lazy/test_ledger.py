"""How the ledger bounds memory on Metal without waiting, and what it does when memory is short."""

import sys

import numpy as np
import pytest

import lucid
from lucid._core.base.streams import holds_lock
from lucid._core.lazy import ledger as ledger_module
from tests.support.graphs import watch_evaluations
from tests.support.processes import run_python

on_metal = pytest.mark.parametrize("device", ["metal"], indirect=True)
MB = 2**20


@on_metal
def test_a_long_loop_queues_its_work_and_never_waits(evaluations):
    x = lucid.zeros(2**16)
    for _ in range(1500):
        x = x + 1
    assert set(evaluations) == {"async_eval"}
    assert x[0].item() == 1500


@on_metal
def test_a_decoder_writes_its_cache_without_a_wait(evaluations):
    cache, token = lucid.zeros(256, 256), lucid.ones(())
    for position in range(30):
        cache[position] = token
        token = cache[: position + 1].max() + 1
        assert token.item() == position + 2
    assert evaluations.count("eval") == 30


@on_metal
def test_large_caches_that_the_last_token_computed_cause_no_wait(evaluations):
    caches, token = [lucid.zeros(2**13, 256) for _ in range(16)], lucid.ones(())
    lucid.eval(caches)
    evaluations.clear()
    for position in range(12):
        for cache in caches:
            cache[position] = token
            token = cache[: position + 1].max() * 2 / 2 + 1
        assert token.item() == 16 * position + 17
    assert evaluations.count("eval") == 12


@on_metal
@pytest.mark.parametrize("statement", ["total = total + batch.mean()", "total += batch[0]"])
def test_a_gpu_that_falls_behind_is_waited_for_without_the_lock(device, monkeypatch, statement):
    held, locked = [0], []

    def watch(name, _):
        if name == "eval":
            held[0] = 0
            locked.append(holds_lock())

    ledger_module.ledger.finish_all()
    active = lucid.get_active_memory()
    # This GPU releases nothing until it is waited for.
    monkeypatch.setattr(ledger_module.mx, "get_active_memory", lambda: active + held[0])
    watch_evaluations(monkeypatch, watch)
    scope, peak = {"total": lucid.zeros(())}, 0
    for _ in range(150):
        scope["batch"] = lucid.tensor(np.ones(MB, np.float32))
        held[0] += 4 * MB
        peak = max(peak, held[0])
        exec(statement, scope)
    assert locked
    assert not any(locked)
    assert peak < max(200 * MB, 2 * active)
    assert scope["total"].item() == 150


LIMITED = """
    import resource
    import numpy as np

    (lucid.ones(2, 2) @ lucid.ones(2, 2)).tolist()
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**29, resource.RLIM_INFINITY))
    MB = 2**18  # float32 elements
    for job in {jobs!r}:
        try:
            print(eval(job), flush=True)
        except lucid.OutOfMemory:
            print("refused", flush=True)
"""
JOBS = {
    "lucid.ones(260 * MB).add_(1).mul_(2)[5].item()": "4.0",
    "(lucid.ones(600 * MB) + 1)[5].item()": "refused",
    "lucid.cat([lucid.ones(150 * MB)] * 2).sum().item()": "refused",
    "lucid.eval([lucid.ones(16 * MB) for _ in range(40)])": "refused",
    "len([lucid.from_numpy(a) for a in [np.ones(16 * MB, 'f')] * 40])": "refused",
    "[(x + 1).max().item() + x[0].item() for x in [lucid.ones(260 * MB)]]": "refused",
    "lucid.stack([(lucid.ones(100 * MB) * n).max() for n in range(12)]).sum().item()": "66.0",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_under_a_memory_limit_a_job_fits_or_is_refused():
    printed = run_python(LIMITED.format(jobs=list(JOBS)))
    assert dict(zip(JOBS, printed.splitlines(), strict=True)) == JOBS
