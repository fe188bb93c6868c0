"""A rank that waits for a stalled peer times out or is interrupted, and can then exit."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack

import pytest

from tests.distributed.launching import LOOPBACK, two_free_ports
from tests.support.processes import ROOT

START = """
import os, signal, sys, threading, time
from datetime import timedelta
import lucid
from lucid import distributed as dist

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(120)
tensor = lucid.ones(2, device="metal")

def attempt(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except (lucid.LucidError, KeyboardInterrupt) as error:
        print(f"{type(error).__name__}: {error}", flush=True)

def limit_waits():
    dist.barrier()
    dist.init_process_group(timeout=timedelta(seconds=0.3))

def interrupt_soon():
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
"""
STALL = "dist.barrier(); sys.stdin.read(); attempt(dist.all_reduce, tensor)"
GO_ON = "attempt(dist.barrier); print((tensor + 1).tolist())"


@pytest.fixture
def start(tmp_path):
    """Start a program as one of two ranks. The launcher would stop one when the other fails."""
    with two_free_ports() as port, ExitStack() as running:
        hosts = tmp_path / "hosts.json"
        hosts.write_text(json.dumps([[f"{LOOPBACK}:{port + rank}"] for rank in range(2)]))

        def start(rank, *lines):
            process = subprocess.Popen(
                [sys.executable, "-c", "\n".join([START, *map(textwrap.dedent, lines)])],
                env={**os.environ, "MLX_HOSTFILE": str(hosts), "MLX_RANK": str(rank)},
                cwd=ROOT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        yield start


def output_of(process, status=0):
    lines = process.communicate(timeout=120)[0].splitlines()
    assert process.returncode == status, lines
    return lines


def test_a_timeout_names_the_rank_and_tells_its_peer(start):
    peer = start(1, STALL)
    waiting = start(0, "limit_waits(); attempt(dist.all_reduce, tensor)", GO_ON, "input()")
    first, later, values = (waiting.stdout.readline() for _ in range(3))
    assert first.startswith("LucidError: all_reduce: rank 0 ")
    assert all("rank 0 timed out after waiting 0.3 seconds for rank 1" in x for x in (first, later))
    assert json.loads(values) == [2, 2]
    assert "rank 1 has lost the ring" in output_of(peer)[0]
    waiting.stdin.write("\n")
    output_of(waiting)


def test_a_peer_that_stalls_between_two_transfers_times_out_too(start):
    start(1, "dist.barrier(); dist._reduced = lambda *_: input(); dist.all_reduce(tensor)")
    program = """
        dist.barrier()
        reduced = dist._reduced
        dist._reduced = lambda *a: (dist.init_process_group(timeout=0.3), reduced(*a))[1]
        attempt(dist.all_reduce, tensor)
    """
    first, _, values = output_of(start(0, program, GO_ON))
    assert "rank 0 timed out" in first and json.loads(values) == [2, 2]


def test_ctrl_c_ends_a_wait(start):
    start(1, STALL)
    waiting = start(0, "dist.barrier(); interrupt_soon(); attempt(dist.all_reduce, tensor)", GO_ON)
    first, later, values = output_of(waiting)
    assert first == "KeyboardInterrupt: " and "ended by KeyboardInterrupt" in later
    assert json.loads(values) == [2, 2]


def test_a_daemon_that_waits_does_not_keep_the_process(start):
    start(1, STALL)
    program = """
        dist.barrier()
        threading.Thread(target=attempt, args=[dist.barrier], daemon=True).start()
        interrupt_soon()
        time.sleep(100)
    """
    output_of(start(0, program), -signal.SIGINT)


def test_a_collective_that_was_left_halfway_is_never_paired_with_the_next(start):
    peer = start(1, "attempt(dist.all_reduce, tensor); print(tensor.tolist())")
    program = """
        dist._reduced = lambda *_: signal.raise_signal(signal.SIGINT)
        attempt(dist.all_reduce, tensor)
    """
    assert "left halfway" in output_of(start(0, program, GO_ON))[1]
    error, values = output_of(peer)
    assert "rank 1 has lost the ring" in error and json.loads(values) == [1, 1]


@pytest.mark.parametrize("rank", [0, 1])
def test_a_peer_that_never_starts(start, rank):
    timed_out, interrupted = output_of(
        start(
            rank,
            "attempt(dist.init_process_group, timeout=0.2)",
            "interrupt_soon(); attempt(dist.init_process_group)",
        )
    )
    assert f"rank {rank} timed out" in timed_out and f"rank {1 - rank} to connect" in timed_out
    assert interrupted == "KeyboardInterrupt: "
