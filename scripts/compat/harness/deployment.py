"""The servers that applications run against, and the processes that those applications start."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from harness import servers
from harness.wire import HOST, Connection

COMPAT_DIR = Path(__file__).parent.parent
Entrance = Literal["node", "cluster", "router"]
Peer = Callable[..., AbstractContextManager[int]]


class Deployment:
    """Levee, or a peer in its place, which shows that a test asks nothing unreasonable."""

    def __init__(self, peer: Peer | None, running: ExitStack) -> None:
        self._peer = peer
        self._running = running

    def port(self, entrance: Entrance) -> int:
        """Where to connect to a server that holds no keys."""
        if entrance == "node" or (self._peer and entrance == "router"):
            ports = [self._standalone]
        elif entrance == "router":
            ports = [self._cluster.router_port]
        else:
            ports = list(self._cluster.node_ports)
        for port in ports:
            with Connection(port) as connection:
                assert connection.call("FLUSHALL").text == b"OK"
        return ports[0]

    def url(self, entrance: Entrance) -> str:
        return f"redis://{HOST}:{self.port(entrance)}"

    @cached_property
    def _standalone(self) -> int:
        return self._running.enter_context(self._peer() if self._peer else servers.levee_node())

    @cached_property
    def _cluster(self) -> servers.Cluster:
        if self._peer is None:
            return self._running.enter_context(servers.levee_cluster(shards=3, replicas=1))
        port = self._running.enter_context(self._peer(clustered=True))
        # A lone member reports no address of its own, which ioredis cannot follow.
        with Connection(port) as connection:
            assert connection.call("CONFIG", "SET", "cluster-announce-ip", HOST).text == b"OK"
        return servers.Cluster(node_ports=range(port, port + 1), router_port=self._standalone)


@contextmanager
def worker(module: str, *arguments: str) -> Iterator[None]:
    """Runs `python -m module` meanwhile, with whatever processes it starts."""
    words = [sys.executable, "-m", module, *arguments]
    environment = {**os.environ, "PYTHONPATH": str(COMPAT_DIR)}
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, env=environment, process_group=0
    ) as process:
        try:
            yield
            assert process.poll() is None, "the worker has exited"
        finally:
            # Asked to stop, RQ races with its own pub/sub thread and can wait a minute for it.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + servers.PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def freeze(child: subprocess.Popen[Any]) -> None:
    """Returns once every thread has stopped: they run on for a moment after the signal is sent."""
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED)
