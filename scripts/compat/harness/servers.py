"""Real server processes, on free loopback ports and in temporary folders."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.ports import free_ports
from harness.wire import HOST, Connection

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Cluster:
    node_ports: range
    router_port: int


def redis_tool(name: str) -> Path:
    return Path(os.environ["REDIS_PREFIX"], "bin", name)


def _valkey_server() -> Path:
    return Path(os.environ["VALKEY_PREFIX"], "bin", "valkey-server")


@contextmanager
def redis(*, clustered: bool = False) -> Iterator[int]:
    with _peer(redis_tool("redis-server"), clustered) as port:
        yield port


@contextmanager
def valkey(*, clustered: bool = False) -> Iterator[int]:
    with _peer(_valkey_server(), clustered) as port:
        yield port


@contextmanager
def levee_node() -> Iterator[int]:
    (port,) = free_ports(1)
    with _running(os.environ["LEVEE_BIN"], "node", "--port", port) as wait_until:
        wait_until(port, ("PING",), b"PONG")
        yield port


@contextmanager
def from_files(
    server: str,
    files: Mapping[str, bytes],
    *directives: str,
    is_ready: bytes = b"+none",
    config_file: Path | None = None,
) -> Iterator[int]:
    """Levee, Redis or Valkey, once it has loaded a folder that holds just these files."""
    (port,) = free_ports(1)
    program = {
        "levee": (os.environ["LEVEE_BIN"], "node"),
        "redis": (redis_tool("redis-server"),),
        "valkey": (_valkey_server(),),
    }[server]
    options = (*filter(None, [config_file]), "--bind", HOST, "--port", port, "--save", "")
    with _running(*program, *options, *directives, files=files) as wait_until:
        wait_until(port, ("TYPE", "no such key"), is_ready)
        yield port


@contextmanager
def levee_cluster(shards: int, replicas: int = 0) -> Iterator[Cluster]:
    # After the nodes come a witness, if there are just two, and the router.
    ports = free_ports(shards * (1 + replicas) + 2)
    cluster = Cluster(node_ports=ports[:shards], router_port=ports[-1])
    options = ("--shards", shards, "--base-port", ports[0], "--router-port", cluster.router_port)
    with _running(os.environ["LEVEE_BIN"], "up", "--replicas", replicas, *options) as wait_until:
        wait_until(cluster.router_port, ("PING",), b"PONG")
        for port in cluster.node_ports:
            wait_until(port, ("CLUSTER", "INFO"), b"cluster_state:ok")
        yield cluster


@contextmanager
def levee_spare(name: str, seed: str) -> Iterator[None]:
    (port,) = free_ports(1)
    options = ("--join", seed, "--id", name, "--port", port)
    with _running(os.environ["LEVEE_BIN"], "node", *options) as wait_until:
        wait_until(port, ("CLUSTER", "INFO"), b"cluster_state:ok")
        yield


@contextmanager
def _peer(binary: Path, clustered: bool) -> Iterator[int]:
    """It keeps a log, as Levee does. A clustered peer is alone, and owns every slot."""
    (port,) = free_ports(1)
    options = ("--bind", HOST, "--port", port, "--save", "", "--appendonly", "yes")
    with _running(
        binary, *options, "--cluster-enabled", "yes" if clustered else "no"
    ) as wait_until:
        wait_until(port, ("PING",), b"PONG")
        if clustered:
            wait_until(port, ("CLUSTER", "ADDSLOTSRANGE", "0", "16383"), b"OK")
            wait_until(port, ("CLUSTER", "INFO"), b"cluster_state:ok")
        yield port


@contextmanager
def _running(
    *words: object, files: Mapping[str, bytes] | None = None
) -> Iterator[Callable[[int, tuple[str, ...], bytes], None]]:
    """Runs a server, and yields a function that waits for a reply to contain some text."""
    with tempfile.TemporaryDirectory(prefix="levee-compat-") as folder:
        arguments = [*map(str, words), "--dir", folder]
        for name, content in (files or {}).items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        log_path = Path(folder, "output.log")
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

        def failure(what: str) -> RuntimeError:
            return RuntimeError(f"`{' '.join(arguments)}` {what}:\n{log_path.read_text()[-4000:]}")

        def wait_until(port: int, request: tuple[str, ...], wanted: bytes) -> None:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while wanted not in _ask(port, request):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise failure("did not become ready")
                time.sleep(0.02)

        try:
            yield wait_until
            if process.poll() is not None:
                raise failure(f"exited by itself with status {process.returncode}")
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


def _ask(port: int, request: tuple[str, ...]) -> bytes:
    try:
        with Connection(port) as connection:
            return connection.call(*request).raw
    except OSError:
        return b""
