"""Moving nearly all of one master's slots to another, under a steady load from cluster clients.

The load is offered at a fixed rate, so both servers carry the same, and a stall shows as a wait.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from threading import Event

from harness.wire import Connection

from . import load
from .clusters import start_cluster
from .load import GET, SET, Load
from .machine import BOTH_CORES, HOST, BenchError, wait_until
from .plan import Plan
from .servers import LEVEE, NO_PERSISTENCE, PEERS, Server, launch_peer_member
from .table import Figure, Sample, Table

VALKEY = "valkey"
GIGABYTE = 10**9
ELEMENTS = 5_000_000
# A shard of Levee's has at least so many slots.
FEWEST_SLOTS = 41
LOGGED = ("--save", "", "--appendonly", "yes", "--appendfsync", "everysec")
STEADY_FLAGS = ("--cluster", "--duration", "2")


@dataclass(frozen=True)
class Pair:
    source: Server
    target: Server
    move: Callable[[], None]
    """Returns once the target has all but the fewest slots."""


@dataclass(frozen=True)
class Scenario:
    label: str
    fills: Sequence[Load]
    steady: Load
    flags: Sequence[str]
    seconds: Figure
    longest_wait: Figure


@contextmanager
def levee_pair(flags: Sequence[str]) -> Iterator[Pair]:
    ratio = 16384 // FEWEST_SLOTS - 1
    with start_cluster(2, flags=flags, replicas=0, weights=(ratio, 1)) as cluster:

        def move() -> None:
            done = cluster.run("set-weight", "s1", str(ratio * ratio), "--yes")
            if done.returncode != 0:
                raise BenchError(f"the slots did not move: {done.stderr.decode()}")

        yield Pair(cluster.members[0], cluster.members[1], move)


@contextmanager
def valkey_pair(flags: Sequence[str]) -> Iterator[Pair]:
    with (
        launch_peer_member(VALKEY, BOTH_CORES, flags, range(FEWEST_SLOTS, 16384)) as source,
        launch_peer_member(VALKEY, BOTH_CORES, flags, range(FEWEST_SLOTS)) as target,
    ):
        source.call("CLUSTER", "MEET", HOST, str(target.port))
        for server in (source, target):
            wait_until("a cluster", partial(says, server, "cluster_state:ok", "CLUSTER", "INFO"))

        def has_ended() -> bool:
            if says(source, "failed", "CLUSTER", "GETSLOTMIGRATIONS"):
                raise BenchError(source.call("CLUSTER", "GETSLOTMIGRATIONS"))
            return says(target, "success", "CLUSTER", "GETSLOTMIGRATIONS")

        def move() -> None:
            slots = ("SLOTSRANGE", str(FEWEST_SLOTS), str(16383 - FEWEST_SLOTS))
            source.call("CLUSTER", "MIGRATESLOTS", *slots, "NODE", target.call("CLUSTER", "MYID"))
            wait_until("the slots to move", has_ended, 300)

        yield Pair(source, target, move)


def says(server: Server, word: str, *command: str) -> bool:
    return word in server.call(*command)


def scenarios(plan: Plan) -> Iterator[Scenario]:
    twice_as_fast, wait = Figure("s", "lower", 2, target_ratio=2), Figure("ms", "lower", 1)
    for value_size, flags in ((1000, NO_PERSISTENCE), (100, NO_PERSISTENCE), (1000, LOGGED)):
        keys = plan.scaled(GIGABYTE // (16 + value_size))
        fill = replace(load.strings(keys), value_size=value_size)
        steady = Load((f"4:{GET}", SET), keys, value_size=value_size, flags=("--rate", "20000"))
        label = f"1 GB of {value_size}-byte values{', logged' if flags is LOGGED else ''}"
        yield Scenario(label, [fill], steady, flags, twice_as_fast, wait)

    members = ("--members", str(plan.scaled(ELEMENTS)))
    add = "ZADD big {number} {member}"
    few = load.strings(plan.scaled(100_000))
    steady = Load((f"4:{GET}", SET, add), few.keys, flags=("--rate", "5000", *members))
    fills = [few, replace(load.strings(1, add), flags=members)]
    brief = replace(wait, target_at_most=50)
    yield Scenario("a 5M-member sorted set", fills, steady, LOGGED, Figure("s", "lower", 2), brief)


def longest_round_trip(server: Server, has_moved: Event) -> float:
    """In milliseconds, for a client that has no schedule to fall behind. A redirection counts."""
    longest = 0.0
    with Connection(server.port) as client:
        while not has_moved.wait(0.002):
            began = time.monotonic()
            client.call("GET", f"key:{random.randrange(100_000):012}")
            longest = max(longest, time.monotonic() - began)
    return longest * 1000


def measure(scenario: Scenario, name: str) -> tuple[float, float, float]:
    """The seconds that the move takes, and the longest wait and round trip meanwhile."""
    with (valkey_pair if name in PEERS else levee_pair)(scenario.flags) as pair:
        for fill in scenario.fills:
            load.run(pair.source, fill, "--cluster", "--distribution", "sequential")
        for server in (pair.source, pair.target):
            is_quiet = partial(says, server, "aof_rewrite_in_progress:0", "INFO", "persistence")
            wait_until("a rewrite to end", is_quiet, 120)
        keys, has_moved = pair.source.key_count() + pair.target.key_count(), Event()

        def keep_loaded() -> float:
            longest = 0.0
            while not has_moved.is_set():
                result = load.run(pair.target, scenario.steady, *STEADY_FLAGS)
                if result.misses:
                    raise BenchError(f"{name} has missed {result.misses} keys")
                longest = max(longest, result.latency_us["max"] / 1000)
            return longest

        with ThreadPoolExecutor() as pool:
            trips = [
                pool.submit(longest_round_trip, it, has_moved) for it in (pair.source, pair.target)
            ]
            waits, started = pool.submit(keep_loaded), time.monotonic()
            try:
                pair.move()
                seconds = time.monotonic() - started
            finally:
                has_moved.set()
        moved, left = pair.target.key_count(), pair.source.key_count()
        if moved < keys * 0.99 or moved + left < keys:
            raise BenchError(f"{name} has moved {moved} of {keys} keys, and kept {left}")
        return seconds, waits.result(), max(trip.result() for trip in trips)


def resharding(plan: Plan) -> None:
    """moving 1 GB, and a 5M-member value, beside Valkey's CLUSTER MIGRATESLOTS"""
    names = [name for name in plan.servers if name in (VALKEY, LEVEE)]
    table = Table("resharding", names)
    for scenario in filter(lambda scenario: plan.wants(scenario.label), scenarios(plan)):
        results = plan.interleave(names, partial(measure, scenario), 1)
        rows = (
            (scenario.label, scenario.seconds),
            ("  the longest wait", scenario.longest_wait),
            ("  the longest round trip", scenario.longest_wait),
        )
        for column, (label, figure) in enumerate(rows):
            samples = {name: [Sample(it[column]) for it in results[name]] for name in names}
            table.add(label, figure, samples)
