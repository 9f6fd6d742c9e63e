"""Levee clusters, by default with a replica for each shard."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .machine import BOTH_CORES, HOST, free_port, spawn, wait_until
from .servers import LEVEE, LEVEE_BIN, Server

# Under scripts/namespaces.sh, each of six members can have a network of its own.
HAS_NAMESPACES = "LEVEE_IN_NAMESPACES" in os.environ


@dataclass
class Cluster:
    """Member `n` is `m{n}`: the masters, their replicas, and a witness if there is one shard."""

    file: Path
    addresses: Sequence[tuple[str, int]]
    start: Callable[[int], Server]
    members: dict[int, Server] = field(default_factory=dict)

    def run(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        command = [str(LEVEE_BIN), "cluster", "--json", "--cluster", str(self.file), *words]
        return subprocess.run(command, capture_output=True, check=False)

    def status(self) -> dict[str, Any]:
        """Empty while no member answers."""
        return dict(json.loads(self.run("status").stdout or "{}"))

    def restart(self, member: int) -> None:
        self.members[member] = self.start(member)

    def wait_until_healthy(self) -> None:
        def is_healthy() -> bool:
            status = self.status()
            return bool(status and status["leader"]) and all(
                member["state"] == "up" and member["in_sync"] is not False
                for member in status["members"]
            )

        wait_until("a healthy cluster", is_healthy, 60)


@contextmanager
def start_cluster(
    shards: int,
    core_of: Callable[[int], int | str] = lambda _: BOTH_CORES,
    flags: Sequence[str] = (),
    apart: bool = False,
    replicas: int = 1,
    weights: Sequence[int] = (),
) -> Iterator[Cluster]:
    ports: set[int] = set()
    holders = shards * (1 + replicas)
    while len(ports) < max(holders, 3):
        ports.add(free_port())
    addresses = [(f"10.77.0.{10 + n}" if apart else HOST, port) for n, port in enumerate(ports)]
    text = "".join(
        f"[[member]]\nname = 'm{n}'\nhost = '{host}'\nport = {port}\n"
        f"witness = {str(n >= holders).lower()}\n"
        for n, (host, port) in enumerate(addresses)
    ) + "".join(
        f"[[shard]]\nname = 's{n}'\nmaster = 'm{n}'\n"
        f"replicas = {[f'm{copy}' for copy in range(n + shards, holders, shards)]}\n"
        f"weight = {weights[n] if weights else 1}\n"
        for n in range(shards)
    )
    with TemporaryDirectory(prefix="levee-bench-") as folder, ExitStack() as running:
        file = Path(folder, "cluster.toml")
        file.write_text(text)

        def start(n: int) -> Server:
            (own := Path(folder, f"m{n}")).mkdir(exist_ok=True)
            entry = ["ip", "netns", "exec", f"m{n}"] if apart else []
            command = [*entry, LEVEE_BIN, "node", "--cluster", file, "--id", f"m{n}", *flags]
            command += ["--protected-mode", "no"] if apart else []
            process = running.enter_context(spawn(core_of(n), command, own))
            return Server(LEVEE, addresses[n][1], process)

        cluster = Cluster(file, addresses, start, {n: start(n) for n in range(len(addresses))})
        cluster.wait_until_healthy()
        yield cluster
