"""What logging in, and being a restricted user, cost a server."""

from contextlib import ExitStack
from dataclasses import replace
from statistics import median

from . import load
from .load import GET, SET, Load
from .plan import Plan
from .servers import LEVEE, Mode, Server, start_proxy, start_server
from .table import Figure, Sample, Table

KEYS = 1_000_000
ROUNDS = 3
PASSWORD = "a-benchmark"
USERS = {
    "open": "",
    "password": "~* &* +@all",
    "restricted": "~key:* +@read +@write +@connection +cluster +info",
}
LEAST_SHARE = 0.95


def access(plan: Plan) -> None:
    """the open default user beside one with a password and a restricted one, at pipeline 64"""
    with ExitStack() as stack:
        servers = {n: stack.enter_context(start_server(n, Mode.STANDALONE)) for n in plan.servers}
        compare("access", servers, plan.scaled(KEYS), plan)
    if LEVEE in plan.servers and plan.wants("router"):
        with start_proxy(LEVEE) as router:
            compare("access, router", {LEVEE: router}, plan.scaled(KEYS // 10), plan)


def compare(title: str, servers: dict[str, Server], keys: int, plan: Plan) -> None:
    table = Table(title, list(servers))
    for server in servers.values():
        load.fill(server, load.strings(keys))
        for user in (user for user, rules in USERS.items() if rules):
            server.call("ACL", "SETUSER", user, "on", f">{PASSWORD}", *USERS[user].split())
    for verb, command in (("GET", GET), ("SET", SET)):
        samples = measure(Load((command,), keys, 64), servers, plan)
        for user in USERS:
            figure = Figure("M/CPU-second", "higher", decimals=3)
            table.add(f"{verb}, {user}", figure, {name: samples[name, user] for name in servers})
        if LEVEE in servers:
            for user in ("password", "restricted"):
                # Round by round, as the machine's speed drifts by more than is being measured.
                pairs = zip(samples[LEVEE, user], samples[LEVEE, "open"], strict=True)
                share = median(its.value / opens.value for its, opens in pairs)
                table.add_ratio(f"  {user} to open", share, LEAST_SHARE)


def measure(
    requests: Load, servers: dict[str, Server], plan: Plan
) -> dict[tuple[str, str], list[Sample]]:
    """Users take turns on one process, so that they meet the same memory and the same noise."""

    def one_round(turn: str) -> Sample:
        name, user = turn.split()
        login = ("--user", user, "--pass", PASSWORD) if USERS[user] else ()
        result = load.run(
            servers[name], replace(requests, flags=login), "--duration", plan.seconds / 2
        )
        return Sample(result.requests / result.server_cpu_seconds / 1e6, result.cpu_use)

    turns = {f"{name} {user}": (name, user) for name in servers for user in USERS}
    samples = plan.interleave(list(turns), one_round, ROUNDS)
    return {turns[turn]: its for turn, its in samples.items()}
