"""How long a shard takes no writes after a fault, and whether a calm cluster stays calm.

An outage lasts from the fault until the replica, asked every 2 ms, acknowledges a write.
"""

import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

from . import load
from .clusters import HAS_NAMESPACES, Cluster, start_cluster
from .load import GET, SET, Load
from .machine import BenchError
from .plan import Plan
from .servers import LEVEE
from .table import Figure, Sample, Table
from .throughput import KEYS

ROUNDS = 10
SHARDS = 3
ATTEMPT_SECONDS = 0.02
LONGEST_OUTAGE_SECONDS = 30
IDLE_SECONDS = 20
LOAD_SECONDS = 600

Fault = Callable[[Cluster, int], Callable[[], None]]
"""Strikes a member, and returns what undoes that."""


def crash(cluster: Cluster, member: int) -> Callable[[], None]:
    cluster.members[member].process.child.kill()
    return lambda: cluster.restart(member)


def pause(cluster: Cluster, member: int) -> Callable[[], None]:
    child = cluster.members[member].process.child
    child.send_signal(signal.SIGSTOP)
    return lambda: child.send_signal(signal.SIGCONT)


def partition(_: Cluster, member: int) -> Callable[[], None]:
    def nft(rules: str) -> None:
        subprocess.run(["ip", "netns", "exec", f"m{member}", "nft", rules], check=True)

    hooks = (f"chain {hook}s {{ type filter hook {hook} priority 0; drop; }};" for hook in HOOKS)
    nft(f"table inet cut {{ {' '.join(hooks)} }}")
    return lambda: nft("flush ruleset")


HOOKS = ("input", "output")
FAULTS: tuple[tuple[Fault, float], ...] = ((crash, 400), (pause, 800), (partition, 800))


def failover(plan: Plan) -> None:
    """write outages, 30 idle members, ten minutes of load; partitions under namespaces.sh"""
    if LEVEE not in plan.servers:
        return
    table = Table("failover", [LEVEE])

    def add(label: str, figure: Figure, values: Iterable[float]) -> None:
        table.add(label, figure, {LEVEE: [Sample(value) for value in values]})

    for fault, target in FAULTS:
        for victim in ("a master", "a master that leads Raft"):
            label = f"{fault.__name__} of {victim}"
            if plan.wants(label) and (HAS_NAMESPACES or fault is not partition):
                with start_cluster(SHARDS, apart=fault is partition) as cluster:
                    rounds = range(plan.rounds or ROUNDS)
                    outages = [outage(cluster, fault, "Raft" in victim) for _ in rounds]
                add(label, Figure("ms", "lower", target_at_most=target), outages)
                add("  worst", Figure("ms", "lower"), [max(outages)])
    if plan.wants("30 members"):
        shares, recovery = thirty_members()
        percent = Figure("% of a core", "lower", decimals=2, target_at_most=1)
        add("30 members, idle: mean", percent, [sum(shares) / len(shares)])
        add("  the busiest", percent, [max(shares)])
        add(
            "  a third of the masters killed",
            Figure("ms", "lower", target_at_most=2000),
            [recovery],
        )
    if plan.wants("full load"):
        failovers, changes = under_load(plan)
        add("full load", Figure("failovers", "lower", target_at_most=0), [failovers])
        add("  any other change", Figure("count", "lower"), [changes - failovers])


def number(name: str) -> int:
    return int(name[1:])


def outage(cluster: Cluster, fault: Fault, leads_raft: bool) -> float:
    status = cluster.status()
    leader, masters = number(status["leader"]), [number(it["master"]) for it in status["shards"]]
    victim = leader if leads_raft else next(master for master in masters if master != leader)
    if victim not in masters:
        cluster.run("failover", f"m{victim}", "--yes").check_returncode()
    key = key_of(cluster, victim)
    # So that the fault falls anywhere between two renewals of the lease.
    time.sleep(0.5 + time.monotonic() % 0.05)
    start, undo = time.monotonic(), fault(cluster, victim)
    seconds = write(cluster, (victim + SHARDS) % (2 * SHARDS), key) - start
    undo()
    cluster.wait_until_healthy()
    return 1000 * seconds


def attempt(address: tuple[str, int], key: int) -> bool:
    with suppress(OSError), socket.create_connection(address, ATTEMPT_SECONDS) as connection:
        connection.sendall(b"INCR %d\r\n" % key)
        return connection.recv(1) == b":"
    return False


def key_of(cluster: Cluster, master: int) -> int:
    return next(key for key in count() if attempt(cluster.addresses[master], key))


def write(cluster: Cluster, member: int, key: int) -> float:
    """Returns the time at which the member first acknowledged a write."""
    deadline = time.monotonic() + LONGEST_OUTAGE_SECONDS
    while not attempt(cluster.addresses[member], key):
        if time.monotonic() > deadline:
            raise BenchError("the replica has not taken over")
        time.sleep(0.002)
    return time.monotonic()


def thirty_members() -> tuple[list[float], float]:
    with start_cluster(15) as cluster:
        time.sleep(2)
        processes = [member.process for member in cluster.members.values()]
        before = [process.cpu_seconds() for process in processes]
        time.sleep(IDLE_SECONDS)
        spent = (it.cpu_seconds() - earlier for it, earlier in zip(processes, before, strict=True))
        shares = [100 * seconds / IDLE_SECONDS for seconds in spent]

        victims = [number(shard["master"]) for shard in cluster.status()["shards"][::3]]
        keys, start = [key_of(cluster, victim) for victim in victims], time.monotonic()
        for victim in victims:
            crash(cluster, victim)
        with ThreadPoolExecutor() as threads:
            ends = threads.map(lambda it, key: write(cluster, (it + 15) % 30, key), victims, keys)
            return shares, 1000 * (max(ends) - start)


def under_load(plan: Plan) -> tuple[int, int]:
    """Returns how many shards have changed their master, and how many changes Raft has made."""
    with start_cluster(SHARDS) as cluster:
        before, mix = cluster.status(), Load((SET, GET), plan.scaled(KEYS), pipeline=64)
        load.run(cluster.members[0], mix, "--cluster", "--duration", LOAD_SECONDS * plan.scale)
        after = cluster.status()
    shards = zip(before["shards"], after["shards"], strict=True)
    failovers = sum(old["epoch"] != new["epoch"] for old, new in shards)
    return failovers, after["topology_version"] - before["topology_version"]
