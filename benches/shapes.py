"""Single commands, sizes and ways in, from the smallest to the largest, to find the weakest."""

import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from . import load, throughput
from .load import Result
from .machine import HOST, free_port, raise_file_limit
from .plan import Plan
from .plot import Dot
from .servers import NO_PERSISTENCE, REDIS_CLI, Mode, Server, start_server
from .shape_list import FAMILIES, Shape
from .table import Figure, Sample, Table
from .workloads import PIPELINE

MEAN_TARGET = 2
RATE = Figure("k/CPU-s", "higher", decimals=1, target_ratio=1)


class Survey:
    """Prints each shape's ratio, keeps it for the plot, and ends with their mean."""

    def __init__(self, title: str, servers: Sequence[str], plan: Plan) -> None:
        self.title, self.dots = title, plan.dots
        self.table = Table(f"shapes: {title}", servers)
        self.ratios: list[float] = []

    def add(self, family: str, shape: Shape, results: Mapping[str, Sequence[Result]]) -> None:
        samples = {
            name: [Sample(it.requests / it.server_cpu_seconds / 1e3) for it in rounds]
            for name, rounds in results.items()
        }
        if ratio := self.table.add(shape.name, RATE, samples):
            self.dots.append(Dot(self.title, family, shape.name, ratio))
            self.ratios += [ratio] if shape.pipeline == PIPELINE else []

    def conclude(self) -> None:
        if self.ratios:
            label = f"geometric mean of the {len(self.ratios)} at pipeline {PIPELINE}"
            self.table.add_ratio(label, geometric_mean(self.ratios), MEAN_TARGET)


def shapes(plan: Plan) -> None:
    """requests for each CPU-second: commands, sizes, connections, MULTI, Lua and TLS"""
    if Mode.STANDALONE in plan.modes:
        compare("standalone", lambda _: True, Mode.STANDALONE, NO_PERSISTENCE, plan)
    if Mode.CLUSTER in plan.modes:
        compare("cluster member", suits_cluster_client, Mode.CLUSTER, NO_PERSISTENCE, plan)


def defaults(plan: Plan) -> None:
    """the writes among those shapes, each server on its own defaults: only Levee keeps a log"""
    compare("writes, with only Levee logging", lambda it: it.writes, Mode.STANDALONE, (), plan)


def suits_cluster_client(shape: Shape) -> bool:
    return not (shape.spans_slots or shape.over_tls)


def compare(
    title: str, includes: Callable[[Shape], bool], mode: Mode, flags: Sequence[str], plan: Plan
) -> None:
    raise_file_limit()
    survey = Survey(title, plan.servers, plan)
    for family, members in FAMILIES.items():
        rows = [shape for shape in members if includes(shape) and plan.wants(shape.name)]
        for shape, results in measure(rows, mode, flags, plan):
            survey.add(family, shape, results)
    survey.conclude()


def measure(
    rows: Sequence[Shape], mode: Mode, flags: Sequence[str], plan: Plan
) -> Iterator[tuple[Shape, Mapping[str, Sequence[Result]]]]:
    for data, group in groupby(rows, lambda row: row.data.scaled(plan)):
        with ExitStack() as stack:
            folder = stack.enter_context(TemporaryDirectory(prefix="levee-bench-"))
            certificate = make_certificate(Path(folder))
            ports = {
                name: stack.enter_context(start_with_tls(name, mode, certificate, flags))
                for name in plan.servers
            }
            for plain, _ in ports.values():
                load.fill(plain, data.filling())
            for row in group:
                extra = ["--cacert", str(certificate)] if row.over_tls else []
                requests = row.load(data, *extra, *["--cluster"] * (mode is Mode.CLUSTER))
                servers = {name: both[row.over_tls] for name, both in ports.items()}
                yield row, throughput.take_turns(row.name, requests, True, servers, plan)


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
    name: str, mode: Mode, certificate: Path, flags: Sequence[str]
) -> Iterator[tuple[Server, Server]]:
    """The same server by its plain port, and by the other, which only a standalone one has."""
    port = free_port()
    tls = ("--tls-port", str(port), "--tls-auth-clients", "no")
    files = ("--tls-cert-file", str(certificate), "--tls-key-file", str(certificate))
    flags = (*flags, *tls, *files) if mode is Mode.STANDALONE else flags
    with start_server(name, mode, flags=flags) as server:
        yield server, replace(server, port=port)
