"""What MLX's ring lacks: a limit on the wait to connect, and a way to end a transfer."""

from __future__ import annotations

import json
import os
import socket
import stat
import time
from contextlib import suppress
from typing import NamedTuple

Address = tuple[str, int]

_RETRY = 0.02  # seconds between attempts to reach a rank that has not started yet


class Neighbourhood(NamedTuple):
    """A rank's place in the ring. It accepts at its own addresses, and connects to the next's."""

    rank: int
    size: int
    own: list[Address]
    following: list[Address]

    @classmethod
    def from_hosts(cls, hosts: str, rank: int) -> Neighbourhood:
        """Read the launcher's JSON, which has a list of `"host:port"` for each rank."""
        ranks = json.loads(hosts)
        if not 0 <= rank < len(ranks) or not all(ranks):
            raise ValueError(f"MLX_HOSTFILE must have addresses for every rank up to {rank}")
        own, following = ([*map(_resolved, ranks[at % len(ranks)])] for at in (rank, rank + 1))
        return cls(rank, len(ranks), own, following)

    def wait_for_everyone(self, timeout: float) -> None:
        """Return once every rank is about to connect, or raise `TimeoutError`.

        MLX holds the interpreter's lock while it connects, so no other thread could end that.
        """
        deadline = time.monotonic() + timeout
        with socket.create_server(self.own[0]) as server:
            right = _reach(self.following[0], deadline)
            with right:
                server.settimeout(_left_until(deadline))
                with server.accept()[0] as left:
                    server.close()
                    # Each round tells of one more rank whose port is free for MLX again.
                    for _ in range(self.size - 1):
                        right.sendall(b".")
                        left.settimeout(_left_until(deadline))
                        if not left.recv(1):
                            raise ConnectionError("another rank has exited or given up")
        if self.rank == self.size - 1:  # it connects first, and MLX waits a second to try again
            time.sleep(2 * _RETRY)

    def cut(self) -> None:
        """Shut down MLX's connections, so that transfers fail here and at the neighbours."""
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # closed since, or not connected
                if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                    self._cut_if_ours(descriptor)

    def _cut_if_ours(self, descriptor: int) -> None:
        was_blocking = os.get_blocking(descriptor)
        with socket.socket(fileno=os.dup(descriptor)) as link:
            os.set_blocking(descriptor, was_blocking)  # a default timeout would have changed that
            if link.getsockname() in self.own or link.getpeername() in self.following:
                link.shutdown(socket.SHUT_RDWR)


def _resolved(address: str) -> Address:
    host, _, port = address.rpartition(":")
    return socket.gethostbyname(host), int(port)


def _reach(address: Address, deadline: float) -> socket.socket:
    while True:
        seconds = _left_until(deadline)
        with suppress(OSError):
            link = socket.create_connection(address, seconds)
            if link.getsockname() != address:  # TCP lets a port that is free connect to itself
                return link
            link.close()
        time.sleep(_RETRY)


def _left_until(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds
