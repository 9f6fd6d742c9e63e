"""Requests a second on filled servers. A new workload is one more row."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from . import load
from .load import GET, SET, Load, Result
from .machine import BenchError
from .plan import Plan
from .servers import NO_PERSISTENCE, Mode, Server, start_server
from .table import Figure, Sample, Samples, Table

ROUNDS = 5
KEYS = 2_000_000


@dataclass(frozen=True)
class Row:
    name: str
    data: Load
    """What fills the servers. Neighbouring rows with the same data share them."""
    load: Load
    target: float | None = None
    p99_target: float | None = None
    may_miss: bool = False


STRING_DATA = load.strings(KEYS)
STRINGS = (
    Row("GET pipeline 1", STRING_DATA, Load((GET,), KEYS, 1), target=1.2, p99_target=1),
    Row("SET pipeline 1", STRING_DATA, Load((SET,), KEYS, 1), target=1.2, p99_target=1),
    Row("GET pipeline 16", STRING_DATA, Load((GET,), KEYS, 16), target=1.8),
    Row("SET pipeline 16", STRING_DATA, Load((SET,), KEYS, 16), target=2),
    Row("GET pipeline 64", STRING_DATA, Load((GET,), KEYS, 64), target=2),
    Row("SET pipeline 64", STRING_DATA, Load((SET,), KEYS, 64), target=2.5),
    # The ceiling: what the kernel leaves to a server that does no work.
    *(Row(f"PING pipeline {n}", STRING_DATA, Load(("PING",), KEYS, n)) for n in (1, 16, 64)),
)
# A round of writes lasts long enough for a rewrite of the log to fall into it.
REWRITE_SECONDS = 5


def strings(plan: Plan) -> None:
    """GET and SET over 2M keys, with 50 connections; also on each server's own defaults"""
    compare("strings", STRINGS, plan)
    if Mode.STANDALONE in plan.modes:
        table = Table("strings on defaults", plan.servers)
        for row in STRINGS:
            if row.target and row.load.pipeline > 1 and plan.wants(row.name):
                rounds = plan.interleave(plan.servers, partial(on_defaults, row, plan), ROUNDS)
                report(row, rounds, table)


def on_defaults(row: Row, plan: Plan, name: str) -> Result:
    """Each round has a new server, so that no snapshot or rewrite runs on in another's turn."""
    seconds = max(plan.seconds, REWRITE_SECONDS if SET in row.load.commands else 0)
    with start_server(name, Mode.STANDALONE, flags=()) as server:
        load.fill(server, replace(row.data, keys=plan.scaled(row.data.keys)))
        return measure(row, {name: server}, replace(plan, rounds=1, seconds=seconds))[name][0]


def compare(
    title: str, rows: Sequence[Row], plan: Plan, flags: Sequence[str] = NO_PERSISTENCE
) -> None:
    for mode in plan.modes:
        table = Table(f"{title}, {mode}", plan.servers)
        for data, group in groupby((r for r in rows if plan.wants(r.name)), lambda r: r.data):
            with ExitStack() as stack:
                servers = {
                    n: stack.enter_context(start_server(n, mode, flags=flags)) for n in plan.servers
                }
                for server in servers.values():
                    load.fill(server, replace(data, keys=plan.scaled(data.keys)))
                for row in group:
                    report(row, measure(row, servers, plan), table)


def measure(row: Row, servers: Mapping[str, Server], plan: Plan) -> dict[str, list[Result]]:
    scaled = replace(row.load, keys=plan.scaled(row.load.keys))
    return take_turns(row.name, scaled, row.may_miss, servers, plan)


def take_turns(
    label: str, requests: Load, may_miss: bool, servers: Mapping[str, Server], plan: Plan
) -> dict[str, list[Result]]:
    def one_round(name: str) -> Result:
        result = load.run(servers[name], requests, "--duration", plan.seconds)
        # A miss is cheaper than a hit, so it would flatter a server that lost keys.
        if result.misses and not may_miss:
            raise BenchError(f"{name} missed {result.misses} keys in {label}")
        return result

    return plan.interleave(list(servers), one_round, ROUNDS)


def rates(results: Mapping[str, Sequence[Result]], target: float | None) -> tuple[Figure, Samples]:
    return (
        Figure("M/s", "higher", decimals=3, target_ratio=target),
        {n: [Sample(r.per_second / 1e6, r.cpu_use) for r in rs] for n, rs in results.items()},
    )


def report(row: Row, results: Mapping[str, Sequence[Result]], table: Table) -> None:
    table.add(row.name, *rates(results, row.target))
    table.add(
        "  p99",
        Figure("µs", "lower", target_ratio=row.p99_target),
        {n: [Sample(r.latency_us["p99"]) for r in rs] for n, rs in results.items()},
    )
