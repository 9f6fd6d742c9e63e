"""The commands that protect a database, each beside GET on a server with as many keys."""

import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import median

from . import load, throughput
from .load import GET, Load, Result
from .machine import HOST, BenchError
from .plan import Plan
from .servers import LEVEE, Mode, Server, start_server
from .table import Table

KEYS = 2_000_000
PIPELINES = (1, 16)
SHARE_OF_GET = 0.75
# Within the default of cache-max-fills.
FILL_BATCH = 1000


@dataclass(frozen=True)
class Row:
    name: str
    command: str


BASELINE = Row("GET", GET)
CACHE_HIT = Row("CACHE.GET hit", "CACHE.GET {key}")
# Every call is allowed, and so writes. Each key lasts an hour for each call.
THROTTLE = Row("CL.THROTTLE", "CL.THROTTLE {key} 9999 1 3600")


def patterns(plan: Plan) -> None:
    """a CACHE.GET hit and CL.THROTTLE over 2M keys, as shares of Levee's own rate of GET"""
    rows = [BASELINE, *(row for row in (CACHE_HIT, THROTTLE) if plan.wants(row.name))]
    for mode in plan.modes if LEVEE in plan.servers and rows[1:] else ():
        compare(rows, mode, plan)


def compare(rows: list[Row], mode: Mode, plan: Plan) -> None:
    table, keys = Table(f"patterns, {mode}", [LEVEE]), plan.scaled(KEYS)
    with ExitStack() as stack:
        servers = {row.name: stack.enter_context(start_server(LEVEE, mode)) for row in rows}
        loads = {row.name: Load((row.command,), keys) for row in rows}
        for row in rows:
            filling = load.strings(keys, row.command if row == THROTTLE else load.SET)
            load.fill(servers[row.name], filling)
            if row == CACHE_HIT:
                refill_as_cached(servers[row.name], filling.value_size)
        misses = count_misses(servers)
        for pipeline in PIPELINES:

            def one_round(name: str, pipeline: int = pipeline) -> Result:
                requests = replace(loads[name], pipeline=pipeline)
                return load.run(servers[name], requests, "--duration", plan.seconds)

            results = plan.interleave(list(servers), one_round, throughput.ROUNDS)
            report(results, pipeline, table)
        if count_misses(servers) > misses:
            raise BenchError("some reads missed, which is cheaper than a hit")


def count_misses(servers: dict[str, Server]) -> int:
    return sum(server.info("stats", "keyspace_misses") for server in servers.values())


def report(results: dict[str, list[Result]], pipeline: int, table: Table) -> None:
    rates = {name: median(r.per_second for r in rounds) for name, rounds in results.items()}
    for name, rounds in results.items():
        table.add(f"{name} pipeline {pipeline}", *throughput.rates({LEVEE: rounds}, None))
        if name != BASELINE.name:
            table.add_ratio("  beside GET", rates[name] / rates[BASELINE.name], SHARE_OF_GET)


def refill_as_cached(server: Server, value_size: int) -> None:
    """Fills each key again through its token, which `levee bench` cannot do."""
    keys = server.call("KEYS", "*").encode().split()
    server.call("FLUSHALL")
    with socket.create_connection((HOST, server.port)) as link, link.makefile("rb") as replies:
        for start in range(0, len(keys), FILL_BATCH):
            batch = keys[start : start + FILL_BATCH]
            link.sendall(b"".join(b"CACHE.GET %b\r\n" % key for key in batch))
            # The token is the last of a miss's six lines.
            tokens = [replies.readline().strip() for _ in range(6 * len(batch))][5::6]
            fill = b"CACHE.SET %b %b " + b"v" * value_size + b" EX 36000 STALE 60\r\n"
            link.sendall(b"".join(fill % pair for pair in zip(batch, tokens, strict=True)))
            if replies.read(4 * len(batch)) != b":1\r\n" * len(batch):
                raise BenchError("a fill was refused")
