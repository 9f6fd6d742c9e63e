"""What keeping data on disk costs: saving under load, starting again, and logging each write.

A peer's child, like Levee's threads, shares the server's one core.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from threading import Event

from . import load, throughput
from .load import SET, Load, Result
from .machine import BenchError, wait_until
from .pauses import CLIENT_WORST, MILLISECONDS, Findings, add_findings, longest_turn
from .plan import Plan
from .servers import Mode, Server, start_server
from .table import Figure, Sample, Table

ROUNDS = 1
LONGEST_SAVE_SECONDS = 300
SPELL_SECONDS = 0.5
KEYS = 4_000_000
ELEMENTS = 5_000_000

# Rewrites are off, or each server's would run on in the next one's turn.
LOGGING = (
    *("--save", "", "--appendonly", "yes", "--appendfsync", "everysec"),
    *("--auto-aof-rewrite-percentage", "0"),
)
BIG_DATA = replace(load.strings(50_000), value_size=4000)
LOGGED_SETS = (
    throughput.Row(
        "SET pipeline 16, AOF everysec",
        throughput.STRING_DATA,
        Load((SET,), throughput.KEYS, 16),
        target=2,
    ),
    throughput.Row(
        "SET 4 KB, pipeline 16, AOF everysec",
        BIG_DATA,
        Load((SET,), BIG_DATA.keys, 16, value_size=BIG_DATA.value_size),
        target=1,
    ),
)

SECONDS = Figure("s", "lower", decimals=2)
EXTRA_MEMORY = ("extra memory", Figure("%", "lower", decimals=1, target_at_most=10))
WRITES = ("writes meanwhile", Figure("M/s", "higher", decimals=3))


@dataclass(frozen=True)
class Scenario:
    name: str
    data: tuple[Load, ...]
    writes: Load


def scenarios(plan: Plan) -> Iterator[Scenario]:
    strings = replace(load.strings(plan.scaled(KEYS)), value_size=232)
    yield Scenario("1 GB of strings", (strings,), replace(strings, pipeline=16))

    few = load.strings(plan.scaled(KEYS // 40))
    members = ("--members", str(plan.scaled(ELEMENTS)))
    big = replace(load.strings(1, "HSET big:{key} {member} {value}"), flags=members)
    yield Scenario("a 5M-field hash", (few, big), replace(few, pipeline=16))


def persistence(plan: Plan) -> None:
    """saving 1 GB under writes, restarting from it, and SET with the AOF on"""
    table = Table("snapshots, standalone", plan.servers)
    for scenario in scenarios(plan):
        if plan.wants(scenario.name):
            results = plan.interleave(plan.servers, partial(save_and_restart, scenario), ROUNDS)
            add_findings(table, scenario.name, results)
    throughput.compare("logging", LOGGED_SETS, plan, LOGGING)


def save_and_restart(scenario: Scenario, name: str) -> Findings:
    with start_server(name, Mode.STANDALONE) as server:
        for data in scenario.data:
            load.fill(server, data)
        findings, keys = save(server, scenario.writes), server.key_count()
        # Its folder stays until this block ends.
        server.process.child.kill()
        server.process.child.wait()
        return findings | restart(name, server.process.log.with_name("dump.rdb"), keys)


def save(server: Server, writes: Load) -> Findings:
    before = load.run(server, writes, "--duration", 2 * SPELL_SECONDS)
    peak = usual = server.process.family_bytes()

    def is_saved() -> bool:
        nonlocal peak
        peak = max(peak, server.process.family_bytes())
        time.sleep(0.1)
        return server.info("persistence", "rdb_bgsave_in_progress") == 0

    with writing(server, writes) as spells:
        server.call("CONFIG", "RESETSTAT")
        start = time.monotonic()
        server.call("BGSAVE")
        wait_until(f"{server.name} to save", is_saved, LONGEST_SAVE_SECONDS)
        seconds, turn = time.monotonic() - start, longest_turn(server)
    if "rdb_last_bgsave_status:ok" not in server.call("INFO", "persistence"):
        raise BenchError(f"{server.name} failed to save:\n{server.process.log.read_text()}")
    rate = sum(spell.requests for spell in spells) / sum(spell.seconds for spell in spells)
    return {
        ("saved in", replace(SECONDS, target_ratio=1)): Sample(seconds),
        EXTRA_MEMORY: Sample(100 * (peak - usual) / usual),
        WRITES: Sample(rate / 1e6),
        CLIENT_WORST: Sample(max(spell.latency_us["max"] for spell in spells) / 1e3),
        ("worst latency before", MILLISECONDS): Sample(before.latency_us["max"] / 1e3),
        **turn,
    }


@contextmanager
def writing(server: Server, writes: Load) -> Iterator[list[Result]]:
    """Keeps up the load, in short spells so that it can end with the block."""
    spells: list[Result] = []
    is_over, served = Event(), server.info("stats", "total_commands_processed")

    def write() -> None:
        for seed in takewhile(lambda _: not is_over.is_set(), count(2)):
            spells.append(load.run(server, writes, "--duration", SPELL_SECONDS, "--seed", seed))

    def has_begun() -> bool:
        return server.info("stats", "total_commands_processed") > served + 10_000

    with ThreadPoolExecutor() as threads, ExitStack() as ending:
        ending.callback(threads.submit(write).result)
        ending.callback(is_over.set)
        wait_until("the load to begin", has_begun)
        yield spells


def restart(name: str, snapshot: Path, keys: int) -> Findings:
    start = time.monotonic()
    with start_server(name, Mode.STANDALONE, snapshot=snapshot) as server:
        seconds = time.monotonic() - start
        if server.key_count() != keys:
            raise BenchError(f"{name} saved {keys} keys and loaded {server.key_count()}")
    return {
        ("restarted in", replace(SECONDS, target_ratio=2)): Sample(seconds),
        ("snapshot", Figure("MB", "lower")): Sample(snapshot.stat().st_size / 1e6),
    }
