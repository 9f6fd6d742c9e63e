"""The slowest requests when every server is offered the same load, which each can carry."""

import time
from collections.abc import Callable
from functools import partial

from . import load
from .eviction import LIMIT, NEW_KEYS
from .load import GET, SET, Load, Result
from .machine import BenchError
from .misses import set_limit
from .plan import Plan
from .servers import Mode, Server, start_server
from .table import Figure, Sample, Table

ROUNDS = 3
KEYS = 3_000_000
SECONDS = 3
RATE = 200_000
PIPELINE = 8
SLOWEST_FILL_PER_SECOND = 500_000


def offer(server: Server, keys: int, commands: tuple[str, ...] = (f"9:{GET}", SET)) -> Result:
    requests = Load(commands, keys, PIPELINE)
    return load.run(server, requests, "--rate", RATE, "--duration", SECONDS, "--seed", 2)


def floor(server: Server, keys: int) -> Result:
    """What the machine itself adds, as the server does nothing."""
    return offer(server, keys, ("PING",))


def steady(server: Server, keys: int) -> Result:
    load.fill(server, load.strings(keys))
    return offer(server, keys)


def snapshot(server: Server, keys: int) -> Result:
    load.fill(server, load.strings(keys))
    server.call("BGSAVE")
    return offer(server, keys)


def expiry(server: Server, keys: int) -> Result:
    """Two thirds of the keys expire at one moment, soon after the load has begun."""
    load.fill(server, load.strings(keys // 3))
    deadline = time.time() + 1 + keys / SLOWEST_FILL_PER_SECOND
    doomed = f"SET doomed:{{key}} {{value}} PXAT {round(deadline * 1000)}"
    load.fill(server, load.strings(keys - keys // 3, doomed))
    if (lead := deadline - 0.3 - time.time()) < 0:
        raise BenchError(f"{server.name} was not filled in time for the keys' deadline")
    time.sleep(lead)
    return offer(server, keys // 3)


def eviction(server: Server, keys: int) -> Result:
    set_limit(server, LIMIT * keys // KEYS, "allkeys-lru")
    load.fill(server, load.strings(keys))
    return offer(server, NEW_KEYS, (GET, SET))


Scenario = Callable[[Server, int], Result]


def tails(plan: Plan) -> None:
    """p99.9 at 200,000 requests a second: steady, and in a snapshot, mass expiry and eviction"""
    table = Table("tails", plan.servers)
    for scenario in (floor, steady, snapshot, expiry, eviction):
        if plan.wants(scenario.__name__):
            results = plan.interleave(plan.servers, partial(play, scenario, plan), ROUNDS)
            for percentile, target in (
                ("p50", None),
                ("p99", None),
                ("p999", None if scenario is floor else 2),
            ):
                samples = {
                    name: [Sample(result.latency_us[percentile]) for result in rounds]
                    for name, rounds in results.items()
                }
                figure = Figure("µs", "lower", target_ratio=target)
                table.add(f"{scenario.__name__}: {percentile}", figure, samples)


def play(scenario: Scenario, plan: Plan, name: str) -> Result:
    with start_server(name, Mode.STANDALONE) as server:
        return scenario(server, plan.scaled(KEYS))
