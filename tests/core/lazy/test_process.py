"""Threads, forks, Ctrl-C and exit."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import lucid
from tests.support.processes import needs_fork, run_python


def test_threads_share_lazy_graphs_and_backward(device):
    shared = lucid.arange(1000.0) * 2

    def work(number):
        weight = lucid.ones((), requires_grad=True, device=device)
        for _ in range(30):
            loss = (shared[lucid.randperm(1000)] * weight * number).sum()
            loss.backward()
            loss.item()
        return weight.grad + 0

    with ThreadPoolExecutor(4) as pool:
        grads = list(pool.map(work, range(4)))
    assert lucid.stack(grads).tolist() == pytest.approx([30 * 999_000 * n for n in range(4)])


def test_threads_lose_no_update(device):
    x, total, leaf = lucid.zeros(4, 2), lucid.zeros(()), lucid.zeros((), requires_grad=True)
    interval = sys.getswitchinterval()

    def fill(row):
        for _ in range(40):
            total.add_(1)
            leaf.sum().backward()
            x[row] += 1
            x[[row], 0] = x[row, 1]

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert (x.tolist(), total.item(), leaf.grad.item()) == ([[40, 40]] * 4, 160, 160)


def test_a_compiled_function_serves_several_threads(device, unfused):
    function, x = lucid.compile(lambda x: x * 2 + 1), lucid.ones(1)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: function(x * n), range(20)))
    assert lucid.cat(results).tolist() == list(range(1, 41, 2))


@needs_fork
def test_a_forked_child_computes_and_exits():
    program = """
        import os, sys
        pending = lucid.arange(4) * 2
        pending.sum().item()
        pending, double = pending + 1, lucid.compile(lambda x: x + x)
        double(pending)
        if (child := os.fork()) == 0:
            print(double(pending).tolist(), flush=True)
            sys.exit(0)
        print(os.waitpid(child, 0)[1], pending.sum().item())
    """
    assert run_python(program) == "[2, 6, 10, 14]\n0 16"


def test_a_forked_child_of_a_process_with_metal_is_refused_all_tensor_work():
    program = """
        import os
        done, pending = lucid.ones(1).eval(), lucid.ones(1, device="metal") + 1
        done + done, done + done, done + done
        if (child := os.fork()) == 0:
            for work in (
                lambda: lucid.ones(1, device="metal"), lambda: lucid.ones(1, device="cpu"),
                lambda: lucid.tensor([1]), lambda: done + done, done.tolist, pending.item,
            ):
                try:
                    work()
                except lucid.DeviceUnavailable as error:
                    print("spawn" in str(error) and "'cpu'" not in str(error), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        print(pending.item())
    """
    assert run_python(program).split() == ["True"] * 6 + ["2.0"]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_tensors_pass_through_queues(method):
    program = f"""
        import multiprocessing, operator
        context = multiprocessing.get_context({method!r})
        with context.Pool(2) as pool:
            results = pool.map(operator.neg, list(lucid.arange(3.0).bfloat16() + 1))
        queue = context.Queue()
        queue.put(lucid.stack(results))
        print(queue.get())
        queue.put(lucid.ones(1) + 1)  # still being sent when the interpreter exits
    """
    assert run_python(program) == "tensor([-1., -2., -3.], dtype=lucid.bfloat16)"


def test_ctrl_c_leaves_lucid_usable():
    program = """
        import signal, sys, threading

        def interrupt(*_):
            global sent
            sent += 1
            raise KeyboardInterrupt

        # Python drops what is raised inside a `__del__` or a weak reference's callback, and tells
        # this hook. It is a builtin, which no interrupt can cut short.
        dropped, sent, caught = [], 0, 0
        sys.unraisablehook = dropped.append
        signal.signal(signal.SIGALRM, interrupt)
        x, step = lucid.zeros(50_000), lucid.ones(1, requires_grad=True)
        for attempt in range(600):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001 + attempt % 60 * 0.0003)
                while sent == attempt:
                    (x * step).sum().backward()
                    x += 1
                    x[0].item()
                    lucid.compile(lambda a: a.sum())(x)
            except KeyboardInterrupt:
                caught += 1
            if caught == 60:
                break
        errors = [each.exc_type for each in dropped]
        print(caught, "caught,", sent - caught - errors.count(KeyboardInterrupt), "swallowed")
        other = threading.Thread(target=lambda: print((x == x[0]).all().item()))
        other.start()
        other.join()
        print((step * 2).requires_grad)
    """
    assert run_python(program) == "60 caught, 0 swallowed\nTrue\nTrue"


def test_the_interpreter_exits_cleanly_with_work_pending():
    program = """
        import threading, time

        def spin():
            while True:
                (lucid.ones(100_000) + 1).sum().item()

        for _ in range(2):
            threading.Thread(target=spin, daemon=True).start()
        never_read = lucid.ones(10**6) + 1
        lucid.async_eval(lucid.rand(10**6).exp())
        time.sleep(0.1)
        print("done")
    """
    assert run_python(program) == "done"
