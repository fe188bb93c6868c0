"""Running a script as two ranks on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager

from tests.support.processes import child_environment

LOOPBACK = "127.0.0.1"


@contextmanager
def two_free_ports():
    """Yield the first of two free ports. A third stays bound, to keep parallel tests away."""
    for first in range(20_000 + os.getpid() % 2000 * 3, 30_000, 3):  # below the ephemeral ports
        with ExitStack() as claim:
            try:
                claim.enter_context(socket.socket()).bind((LOOPBACK, first + 2))
                for port in (first, first + 1):
                    with socket.socket() as probe:
                        probe.bind((LOOPBACK, port))
            except OSError:
                continue
            yield first
            return
    raise AssertionError("no free ports")


@contextmanager
def unread_input():
    """Yield a pipe that stays open, with more in it than the pipe to a rank holds.

    The launcher spins on a whole core while its input is at an end, or a rank's has room.
    """
    program = "import sys; print(' ' * 2**17, flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as writer:
        yield writer.stdout


def launch(*arguments, ranks=2):
    """Return what the ranks printed. The launcher's exit status says nothing about theirs."""
    launcher = shutil.which("mlx.launch", path=sysconfig.get_path("scripts")) or "mlx.launch"
    with two_free_ports() as port, unread_input() as stdin:
        options = f"--backend ring --hosts {LOOPBACK} -n {ranks} --starting-port {port} --"
        with subprocess.Popen(
            [launcher, *options.split(), sys.executable, *map(str, arguments)],
            env=child_environment(),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as job:
            try:
                return job.communicate(timeout=240)[0]
            except BaseException:
                os.killpg(job.pid, signal.SIGKILL)
                raise
