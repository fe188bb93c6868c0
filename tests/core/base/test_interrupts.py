"""Ctrl-C reaches the caller, and leaves every setting as it was before the call."""

import contextlib

import pytest

import lucid
from tests.support.processes import run_python


def test_interrupts_are_neither_lost_nor_leave_a_trace():
    program = """
        import random, signal
        import mlx.core as mx, numpy as np
        from lucid import amp

        def interrupt(*_):
            global sent
            sent += 1
            raise KeyboardInterrupt

        def within(block):
            with block:
                pass

        def settings():
            stream = mx.default_stream(mx.default_device())
            modes = lucid.is_grad_enabled(), amp.is_autocast_enabled()
            return *modes, lucid.get_default_device(), stream

        x = lucid.ones(3, requires_grad=True)
        jobs = {
            "no_grad": lambda: within(lucid.no_grad()),
            "device": lambda: within(lucid.device("metal")),
            "autocast": lambda: within(amp.autocast("cpu")),
            "step": lucid.optim.SGD([x], 0.1).step,
            "backward": lambda: x.sum().backward(),
            "rand": lambda: lucid.rand(2),
            "from_numpy": lambda: lucid.from_numpy(np.ones(2)),
            "list index": lambda: x[[0, 2]],
        }
        signal.signal(signal.SIGALRM, interrupt)
        random.seed(0)
        before = settings()
        for name, job in jobs.items():
            job()
            for _ in range(400):
                sent = 0
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(2e-5, 3e-4))
                    while not sent:
                        job()
                    raise AssertionError(f"{name} swallowed an interrupt")
                except KeyboardInterrupt:
                    assert settings() == before, name
        print(len(jobs))
    """
    assert run_python(program, LUCID_EMULATE_METAL="1") == "8"


def test_the_exits_work_in_an_exit_stack_and_let_errors_through(device):
    with pytest.raises(KeyError), contextlib.ExitStack() as stack:
        stack.enter_context(lucid.no_grad())
        stack.enter_context(lucid.device("cpu"))
        inside = lucid.is_grad_enabled(), lucid.get_default_device()
        raise KeyError
    assert inside == (False, "cpu")
    assert (lucid.is_grad_enabled(), lucid.get_default_device()) == (True, device)
