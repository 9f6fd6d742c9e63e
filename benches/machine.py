"""Pinned processes, what they use, and free ports. Linux only."""

import os
import random
import resource
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
PEER_PORT_OFFSET = 10_000
# With their peer ports, these lie below the range that the kernel gives to outgoing connections.
PORTS = range(16_000, 22_000)

LOAD_CORE = min(os.sched_getaffinity(0))
SERVER_CORE = max(os.sched_getaffinity(0))
BOTH_CORES = f"{LOAD_CORE},{SERVER_CORE}"


class BenchError(Exception):
    """A measurement could not be made."""


def pinned(core: int | str, command: Sequence[object]) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


def raise_file_limit() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def free_port() -> int:
    """A port whose peer port is free too."""
    for port in random.sample(PORTS, 100):
        with suppress(OSError), ExitStack() as sockets:
            for candidate in (port, port + PEER_PORT_OFFSET):
                sockets.enter_context(socket.socket()).bind((HOST, candidate))
            return port
    raise BenchError(f"found no free port from {PORTS.start} to {PORTS.stop}")


def wait_until(what: str, condition: Callable[[], bool], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(0.02)


@dataclass(frozen=True)
class Process:
    child: subprocess.Popen[bytes]
    log: Path

    def cpu_seconds(self) -> float:
        """User and system time, over all threads."""
        # What clock_getcpuclockid(3) would give. /proc counts only in hundredths of a second.
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.child.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def family_bytes(self) -> int:
        """With its children, counting once each page that they share."""
        pid = self.child.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        # A child may end at any moment.
        with suppress(OSError, IndexError):
            if children:
                rollups = (Path(f"/proc/{it}/smaps_rollup").read_text() for it in (pid, *children))
                return sum(int(text.split("\nPss:")[1].split()[0]) * 1024 for text in rollups)
        return self.resident_bytes()

    def check_running(self) -> None:
        if self.child.poll() is not None:
            raise BenchError(f"{self.child.args!r} has exited:\n{self.log.read_text()}")


@contextmanager
def spawn(core: int | str, command: Sequence[object], folder: Path) -> Iterator[Process]:
    log = folder / "output.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(pinned(core, command), cwd=folder, stdout=output, stderr=output) as child,
    ):
        try:
            yield Process(child, log)
        finally:
            child.kill()
