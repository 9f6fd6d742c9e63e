"""Single commands, sizes and ways in, from the smallest to the largest, to find the weakest."""

import resource
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from . import load, throughput
from .machine import HOST, free_port
from .plan import Plan
from .servers import NO_PERSISTENCE, REDIS_CLI, Mode, Server, start_server
from .shape_list import SHAPES, Shape
from .table import Figure, Sample, Table
from .workloads import PIPELINE

MEAN_TARGET = 2
EACH_TARGET = 1


def shapes(plan: Plan) -> None:
    """requests for each CPU-second: commands, sizes, connections, MULTI, Lua and TLS"""
    survey("shapes", SHAPES, NO_PERSISTENCE, plan)


def defaults(plan: Plan) -> None:
    """the writes among those shapes, each server on its own defaults: only Levee keeps a log"""
    survey("defaults", [shape for shape in SHAPES if shape.writes], (), plan)


def survey(title: str, rows: Sequence[Shape], flags: Sequence[str], plan: Plan) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    table, ratios = Table(title, plan.servers), []
    figure = Figure("k/CPU-s", "higher", decimals=1, target_ratio=EACH_TARGET)
    with TemporaryDirectory(prefix="levee-bench-") as folder:
        certificate = make_certificate(Path(folder))
        for data, group in groupby((r for r in rows if plan.wants(r.name)), lambda r: r.data):
            data = data.scaled(plan)
            with ExitStack() as stack:
                ports = {
                    name: stack.enter_context(start_with_tls(name, certificate, flags))
                    for name in plan.servers
                }
                for plain, _ in ports.values():
                    load.fill(plain, data.filling())
                for row in group:
                    extra = ("--cacert", str(certificate)) if row.over_tls else ()
                    requests = data.load((row.command,), row.pipeline, *extra)
                    requests = replace(requests, connections=row.connections)
                    servers = {name: both[row.over_tls] for name, both in ports.items()}
                    results = throughput.take_turns(row.name, requests, True, servers, plan)
                    samples = {
                        name: [Sample(r.requests / r.server_cpu_seconds / 1e3) for r in rounds]
                        for name, rounds in results.items()
                    }
                    if (ratio := table.add(row.name, figure, samples)) and row.pipeline == PIPELINE:
                        ratios.append(ratio)
    if ratios:
        table.add_ratio(
            f"geometric mean at pipeline {PIPELINE}", geometric_mean(ratios), MEAN_TARGET
        )


def make_certificate(folder: Path) -> Path:
    """One that signs itself, in a file with its key."""
    file = folder / "server.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=bench"
    request += f" -addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:false"
    command = [str(REDIS_CLI.with_name("openssl")), *request.split(), "-keyout", "-", "-out", "-"]
    file.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    return file


@contextmanager
def start_with_tls(
    name: str, certificate: Path, flags: Sequence[str]
) -> Iterator[tuple[Server, Server]]:
    """The same server by its plain port, and by the other."""
    port = free_port()
    tls = ("--tls-port", str(port), "--tls-auth-clients", "no")
    files = ("--tls-cert-file", str(certificate), "--tls-key-file", str(certificate))
    with start_server(name, Mode.STANDALONE, flags=(*flags, *tls, *files)) as server:
        yield server, replace(server, port=port)
