"""Servers at their memory limit: how fast they are, and how much is resident."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from . import load
from .load import GET, SET, Load
from .misses import set_limit
from .plan import Plan
from .servers import LEVEE, Mode, Server, start_server
from .table import Figure, Sample, Table
from .throughput import rates, take_turns

LIMIT = 128 << 20
# So many that nearly every SET is of a new key.
NEW_KEYS = 2_000_000_000
# Levee's policy, and the one that the peers get beside it.
POLICIES = (("allkeys-auto", "allkeys-lfu"), ("allkeys-lru", "allkeys-lru"))

CHURN_LIMIT = 256 << 20
CHURN_SIZES = (100, 1500, 20_000, 300, 6000, 1_000_000, 12_000, 100_000, 50)


def eviction(plan: Plan) -> None:
    """SET and GET at the memory limit; resident memory while value sizes shift"""
    for mode in plan.modes:
        table = Table(f"eviction, {mode}", plan.servers)
        for own, theirs in POLICIES:
            if plan.wants(f"SET and GET, {own}"):
                with full_servers(plan, mode, own, theirs) as servers:
                    measure_speed(table, plan, own, servers)
        if plan.wants("churn"):
            peaks = plan.interleave(plan.servers, partial(churn, plan, mode), 1)
            figure = Figure("% of the limit", "lower", decimals=1, target_at_most=115)
            table.add(
                "churn: peak RSS", figure, {n: list(map(Sample, it)) for n, it in peaks.items()}
            )


@contextmanager
def full_servers(plan: Plan, mode: Mode, own: str, theirs: str) -> Iterator[dict[str, Server]]:
    with ExitStack() as stack:
        servers = {name: stack.enter_context(start_server(name, mode)) for name in plan.servers}
        for name, server in servers.items():
            set_limit(server, plan.scaled(LIMIT), own if name == LEVEE else theirs)
            load.fill(server, load.strings(plan.scaled(LIMIT // 60)))
        yield servers


def measure_speed(table: Table, plan: Plan, policy: str, servers: dict[str, Server]) -> None:
    # Each server holds most of these, and more of them the less a key costs it.
    reads = Load((GET,), plan.scaled(LIMIT // 60), 16)
    table.add(
        f"GET pipeline 16, {policy}", *rates(take_turns("GET", reads, True, servers, plan), None)
    )
    for pipeline in (16, 64):
        writes = Load((SET,), NEW_KEYS, pipeline)
        results = plan.interleave(list(servers), partial(write, servers, writes, plan), 3)
        table.add(f"SET pipeline {pipeline}, {policy}", *rates(results, 2))


def write(servers: dict[str, Server], writes: Load, plan: Plan, name: str) -> load.Result:
    # With the same seed, a round would only overwrite the keys of the one before.
    seed = servers[name].info("stats", "evicted_keys")
    return load.run(servers[name], writes, "--duration", plan.seconds, "--seed", seed)


def churn(plan: Plan, mode: Mode, name: str) -> float:
    """Writes one and a half times the limit in each size, as fast as the server takes it."""
    limit, peak = plan.scaled(CHURN_LIMIT), 0
    with start_server(name, mode) as server, ThreadPoolExecutor(1) as pool:
        set_limit(server, limit, "allkeys-random")
        for size in CHURN_SIZES:
            writes = Load((SET,), NEW_KEYS, connections=4, value_size=size)
            writes = replace(writes, pipeline=max(1, min(64, 64_000 // size)))
            count = limit * 3 // 2 // (size + 40)
            running = pool.submit(load.run, server, writes, "--requests", count, "--seed", size)
            while wait([running], timeout=0.01).not_done:
                peak = max(peak, server.process.resident_bytes())
            running.result()
    return 100 * peak / limit
