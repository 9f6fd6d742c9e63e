"""The longest stall during background work. A new kind of work is one more scenario.

A client's worst latency includes the scheduler's noise, so it is shown beside the same figure
for the same server with no such work. Levee also times its own event loop.
"""

import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from . import load
from .load import SET, Load
from .machine import BOTH_CORES, HOST, BenchError
from .plan import Plan
from .servers import LEVEE, Mode, Server, start_server
from .table import Figure, Sample, Table

ROUNDS = 1
GROWTH_KEYS = 20_000_000
EXPIRING_KEYS = 5_000_000
# The deadline is written into the keys, so it is set before they are loaded, assuming this pace.
SLOWEST_FILL_PER_SECOND = 400_000
LONGEST_PROBE_SECONDS = 180
PROBE_LEAD_SECONDS = 0.25

MILLISECONDS = Figure("ms", "lower", decimals=2)

Findings = dict[tuple[str, Figure], Sample]
CLIENT_WORST = ("worst latency", MILLISECONDS)
IDLE_WORST = ("worst latency when idle as long", MILLISECONDS)
LONGEST_TURN = ("longest event-loop turn", replace(MILLISECONDS, target_at_most=2))


def growth(server: Server, plan: Plan) -> Findings:
    # One connection with a short pipeline: then a batch takes microseconds and never queues.
    data = Load((SET,), plan.scaled(GROWTH_KEYS), pipeline=32, connections=1)
    server.call("CONFIG", "RESETSTAT")
    result = load.fill(server, data)
    turn = longest_turn(server)
    worst = Sample(result.latency_us["max"] / 1e3, result.cpu_use)
    return {CLIENT_WORST: worst, IDLE_WORST: idle_worst(server, result.seconds), **turn}


def expiry(server: Server, plan: Plan) -> Findings:
    keys = plan.scaled(EXPIRING_KEYS)
    empty = server.process.resident_bytes()
    deadline = time.time() + 1 + keys / SLOWEST_FILL_PER_SECOND
    load.fill(server, load.strings(keys, f"{SET} PXAT {round(deadline * 1000)}"))
    full = server.process.resident_bytes()
    if deadline - time.time() < 2 * PROBE_LEAD_SECONDS:
        raise BenchError(f"{server.name} was not filled in time for the keys' deadline")
    time.sleep(max(0, deadline - time.time() - PROBE_LEAD_SECONDS))

    server.call("CONFIG", "RESETSTAT")
    # DBSIZE counts expired keys until they are freed, and touches none of them.
    worst, probed = probe(server, lambda reply, _: reply == b":0\r\n")
    freed_after = time.time() - deadline
    turn = longest_turn(server)

    # Other keys of the same size, whose memory has to come from the expired ones.
    load.fill(server, replace(load.strings(keys, "SET new:{key} {value} EX 3600"), key_size=12))
    regrowth = (server.process.resident_bytes() - full) / (full - empty)
    return {
        CLIENT_WORST: worst,
        IDLE_WORST: idle_worst(server, probed),
        **turn,
        ("all freed after", Figure("s", "lower", decimals=1)): Sample(freed_after),
        ("RSS growth on refilling", Figure("%", "lower", decimals=1)): Sample(100 * regrowth),
    }


Scenario = Callable[[Server, Plan], Findings]
SCENARIOS: dict[str, Scenario] = {"growth": growth, "expiry": expiry}


def pauses(plan: Plan) -> None:
    """the longest stall while growing to 20M keys, and while 5M keys expire at once"""
    for mode in plan.modes:
        table = Table(f"pauses, {mode}", plan.servers)
        for name in filter(plan.wants, SCENARIOS):
            results = plan.interleave(plan.servers, partial(play, name, mode, plan), ROUNDS)
            add_findings(table, name, results)


def add_findings(table: Table, scenario: str, results: dict[str, list[Findings]]) -> None:
    for line in dict.fromkeys(line for rs in results.values() for line in rs[0]):
        samples = {n: [r[line] for r in rs] for n, rs in results.items() if line in rs[0]}
        table.add(f"{scenario}: {line[0]}", line[1], samples)


def play(scenario: str, mode: Mode, plan: Plan, name: str) -> Findings:
    # On one core, a helper thread's time slice would count as a pause of the data thread.
    with start_server(name, mode, BOTH_CORES) as server:
        return SCENARIOS[scenario](server, plan)


def idle_worst(server: Server, seconds: float) -> Sample:
    return probe(server, lambda _, elapsed: elapsed >= seconds)[0]


def probe(server: Server, is_done: Callable[[bytes, float], bool]) -> tuple[Sample, float]:
    """Asks for DBSIZE without a gap for a stall to hide in. Returns the worst and total time."""
    with (
        socket.create_connection((HOST, server.port), LONGEST_PROBE_SECONDS) as connection,
        connection.makefile("rb") as replies,
    ):
        start = previous = time.perf_counter()
        worst = 0.0
        while previous - start < LONGEST_PROBE_SECONDS:
            connection.sendall(b"*1\r\n$6\r\nDBSIZE\r\n")
            reply = replies.readline()
            now = time.perf_counter()
            worst, previous = max(worst, now - previous), now
            if not reply.startswith(b":"):
                raise BenchError(f"{server.name} answered DBSIZE with {reply!r}")
            if is_done(reply, now - start):
                return Sample(worst * 1e3), now - start
    raise BenchError(f"{server.name} was still at work after {LONGEST_PROBE_SECONDS} s")


def longest_turn(server: Server) -> Findings:
    if server.name != LEVEE:
        return {}
    return {LONGEST_TURN: Sample(server.info("stats", "eventloop_duration_max") / 1e3)}
