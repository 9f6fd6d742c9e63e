"""A throwaway cluster: two shards with a replica each, behind a router."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from redis import ResponseError

from cache_aside import Send
from shop import connect

SHARDS = 2
NODES = 2 * SHARDS
PEER_PORT_OFFSET = 10_000


@dataclass(frozen=True)
class Cluster:
    router_port: int
    nodes: list[Send]

    def kill_master_of(self, key: str) -> None:
        """As `kill -9` does."""
        for node in self.nodes:
            with suppress(ResponseError):
                node("EXISTS", key)
                return os.kill(node("INFO")["process_id"], signal.SIGKILL)
        raise RuntimeError(f"no node serves {key}")


def free_ports(count: int) -> range:
    while True:
        first = random.randrange(11_000, 16_000)
        ports = range(first, first + count)
        with suppress(OSError), ExitStack() as stack:
            for port in [*ports, *(port + PEER_PORT_OFFSET for port in ports)]:
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return ports


@contextmanager
def start_cluster(levee: Path, folder: Path) -> Iterator[Cluster]:
    # One port more than the nodes need, for the witness.
    router_port, *ports = free_ports(NODES + 2)
    options = {"shards": SHARDS, "replicas": 1, "base-port": ports[0], "router-port": router_port}
    command = [str(levee), "up", f"--dir={folder}", *(f"--{k}={v}" for k, v in options.items())]
    log = folder / "up.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as up,
    ):
        try:
            if not any("Ctrl-C" in line for line in up.stdout or ()):
                raise RuntimeError(f"the cluster did not start:\n{log.read_text()}")
            yield Cluster(router_port, [connect(port).execute_command for port in ports[:NODES]])
        finally:
            up.terminate()
            up.communicate()
