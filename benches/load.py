"""Runs `levee bench` against a server, on the other core."""

import json
import subprocess
from dataclasses import dataclass

from .machine import HOST, LOAD_CORE, BenchError, pinned
from .servers import LEVEE_BIN, Server

GET = "GET {key}"
SET = "SET {key} {value}"
PIPELINE_TO_FILL = 64


@dataclass(frozen=True)
class Load:
    """Commands are templates, as `levee bench --help` describes them."""

    commands: tuple[str, ...]
    keys: int
    pipeline: int = 1
    connections: int = 50
    key_size: int = 16
    value_size: int = 32
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    requests: int
    seconds: float
    misses: int
    latency_us: dict[str, float]
    load_cpu_share: float
    server_cpu_seconds: float

    @property
    def per_second(self) -> float:
        return self.requests / self.seconds

    @property
    def cpu_use(self) -> str:
        return f"{self.server_cpu_seconds / self.seconds:.0%}/{self.load_cpu_share:.0%}"


def run(server: Server, load: Load, *flags: object) -> Result:
    sizes = ["--keys", load.keys, "--key-size", load.key_size, "--value-size", load.value_size]
    clients = ["--pipeline", load.pipeline, "--connections", load.connections]
    commands = [f"--command={template}" for template in load.commands]
    return run_with(server, *sizes, *clients, *commands, *load.flags, *flags)


def run_with(server: Server, *flags: object) -> Result:
    command = [LEVEE_BIN, "bench", "--json", "--host", HOST, "--port", server.port]
    cpu_before = server.process.cpu_seconds()
    done = subprocess.run(
        pinned(LOAD_CORE, [*command, *flags]),
        capture_output=True,
        text=True,
        check=False,
    )
    server.process.check_running()
    if done.returncode != 0:
        raise BenchError(f"the load on {server.name} failed: {done.stderr}")
    report = json.loads(done.stdout)
    return Result(
        requests=report["requests"],
        seconds=report["seconds"],
        misses=report["misses"],
        latency_us=report["latency_us"],
        load_cpu_share=report["cpu_share"],
        server_cpu_seconds=server.process.cpu_seconds() - cpu_before,
    )


def fill(server: Server, load: Load) -> Result:
    """Sends the load once for each key, and for each member if it names one."""
    return run(server, load, "--distribution", "sequential")


def strings(keys: int, command: str = SET) -> Load:
    """The load that fills a server with strings."""
    return Load((command,), keys, PIPELINE_TO_FILL)
