"""How each server and proxy is started. Every flag that they get is in this file."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from .machine import (
    HOST,
    LOAD_CORE,
    PEER_PORT_OFFSET,
    SERVER_CORE,
    BenchError,
    Process,
    free_port,
    spawn,
    wait_until,
)

LEVEE_BIN = Path(os.environ["LEVEE_BIN"]).resolve()
REDIS_CLI = Path(os.environ["REDIS_PREFIX"], "bin/redis-cli")
# Debian installs it outside an ordinary user's PATH.
NUTCRACKER = shutil.which("nutcracker", path=os.environ["PATH"] + ":/usr/sbin")

LEVEE = "levee"
PEERS = {
    "redis": Path(os.environ["REDIS_PREFIX"], "bin/redis-server"),
    "valkey": Path(os.environ["VALKEY_PREFIX"], "bin/valkey-server"),
}
TWEMPROXY = "twemproxy"

NO_PERSISTENCE = ("--save", "", "--appendonly", "no")


class Mode(StrEnum):
    STANDALONE = "standalone"
    CLUSTER = "cluster"
    """The one member of a cluster, which owns every slot."""


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    process: Process

    def try_call(self, *command: str) -> subprocess.CompletedProcess[str]:
        self.process.check_running()
        cli = [str(REDIS_CLI), "-e", "--raw", "-h", HOST, "-p", str(self.port), *command]
        return subprocess.run(cli, capture_output=True, text=True, timeout=60, check=False)

    def call(self, *command: str) -> str:
        result = self.try_call(*command)
        if result.returncode != 0:
            raise BenchError(f"{' '.join(command)} failed on {self.name}: {result.stderr}")
        return result.stdout.strip()

    def info(self, section: str, field: str) -> int:
        for line in self.call("INFO", section).splitlines():
            if line.startswith(f"{field}:"):
                return int(line.partition(":")[2])
        raise BenchError(f"{self.name} has no {field} in INFO {section}")

    def key_count(self) -> int:
        return int(self.call("DBSIZE"))

    def wait_until_listening(self) -> None:
        wait_until(f"{self.name} to listen", lambda: self.try_call("PING").returncode == 0)

    def wait_until_serving(self) -> None:
        wait_until(f"{self.name} to serve", lambda: self.try_call("GET", "k").returncode == 0)


@contextmanager
def launch(
    name: str, port: int, core: int | str, command: Callable[[Path], Sequence[object]]
) -> Iterator[Server]:
    """Runs `command(folder)` in a temporary folder."""
    with (
        TemporaryDirectory(prefix="levee-bench-") as folder,
        spawn(core, command(Path(folder)), Path(folder)) as process,
    ):
        yield Server(name, port, process)


@contextmanager
def launch_peer_member(
    name: str, core: int | str, flags: Sequence[str], slots: range
) -> Iterator[Server]:
    """A peer in cluster mode, which owns these slots and has yet to meet another."""
    port = free_port()
    command = [PEERS[name], "--bind", HOST, "--port", port, "--cluster-enabled", "yes", *flags]
    with launch(name, port, core, lambda _: command) as server:
        claim = ("CLUSTER", "ADDSLOTSRANGE", str(slots[0]), str(slots[-1]))
        wait_until(f"{name} to take the slots", lambda: server.try_call(*claim).returncode == 0)
        yield server


@contextmanager
def start_server(
    name: str,
    mode: Mode,
    core: int | str = SERVER_CORE,
    flags: Sequence[str] = NO_PERSISTENCE,
    snapshot: Path | None = None,
) -> Iterator[Server]:
    """Levee and its peers all get the same `flags`."""
    port = free_port()

    def command(folder: Path) -> Sequence[object]:
        if snapshot:
            (folder / "dump.rdb").hardlink_to(snapshot)
        if name in PEERS:
            cluster = "yes" if mode is Mode.CLUSTER else "no"
            return [
                *(PEERS[name], "--bind", HOST, "--port", port),
                *("--cluster-enabled", cluster, *flags),
            ]
        if mode is Mode.STANDALONE:
            return [LEVEE_BIN, "node", "--port", port, "--dir", folder, *flags]
        file = folder / "cluster.toml"
        file.write_text(
            f"[[member]]\nname = 'node'\nport = {port}\n"
            "[[shard]]\nname = 'shard'\nmaster = 'node'\n"
        )
        return [LEVEE_BIN, "node", "--cluster", file, "--id", "node", *flags]

    with launch(name, port, core, command) as server:
        if name in PEERS and mode is Mode.CLUSTER:
            claim = ("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
            wait_until(f"{name} to take the slots", lambda: server.try_call(*claim).returncode == 0)
        server.wait_until_serving()
        yield server


@contextmanager
def start_proxy(name: str, shards: int = 3) -> Iterator[Server]:
    """A proxy with a core to itself, before Levee nodes that share the load's core."""
    with ExitStack() as running:
        ports: set[int] = set()
        while len(ports) <= shards:
            ports.add(free_port())
        port, *nodes = ports
        file = Path(running.enter_context(TemporaryDirectory(prefix="levee-bench-")), "proxy")
        if name == LEVEE:
            file.write_text(
                "".join(
                    f"[[member]]\nname = 'm{node}'\nport = {node}\n"
                    f"[[shard]]\nname = 's{node}'\nmaster = 'm{node}'\n"
                    for node in nodes
                )
            )
            proxy: Sequence[object] = [LEVEE_BIN, "router", "--cluster", file, "--port", port]
        else:
            listed = "".join(f"    - {HOST}:{node}:1\n" for node in nodes)
            file.write_text(f"pool:\n  listen: {HOST}:{port}\n  redis: true\n  servers:\n{listed}")
            stats = ["--stats-addr", HOST, "--stats-port", port + PEER_PORT_OFFSET]
            proxy = [NUTCRACKER, "--conf-file", file, *stats]

        def node_command(node: int, folder: Path) -> Sequence[object]:
            # twemproxy places keys by its own rule, so its nodes are not members.
            role: Sequence[object] = ["--port", node, "--dir", folder]
            if name == LEVEE:
                role = ["--cluster", file, "--id", f"m{node}"]
            return [LEVEE_BIN, "node", *role, *NO_PERSISTENCE]

        for node in nodes:
            command = partial(node_command, node)
            running.enter_context(launch(LEVEE, node, LOAD_CORE, command)).wait_until_listening()
        started = running.enter_context(launch(name, port, SERVER_CORE, lambda _: proxy))
        started.wait_until_serving()
        yield started
