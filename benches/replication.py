"""What a replica costs. It shares the load's core, so that the master has one to itself."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from . import load
from .clusters import start_cluster
from .load import GET, SET, Load, Result
from .machine import HOST, LOAD_CORE, SERVER_CORE, wait_until
from .persistence import LOGGING
from .plan import Plan
from .servers import LEVEE, Mode, Server, start_server
from .table import Table
from .throughput import KEYS, ROUNDS, rates, take_turns

ALONE = "levee alone"


@contextmanager
def replicated(name: str) -> Iterator[Server]:
    if name == LEVEE:
        with start_cluster(1, lambda n: LOAD_CORE if n else SERVER_CORE, LOGGING) as cluster:
            yield cluster.members[0]
        return
    eager = (*LOGGING, "--repl-diskless-sync-delay", "0")
    with start_server(name, Mode.STANDALONE, flags=eager) as master:
        following = (*LOGGING, "--replicaof", HOST, str(master.port))
        with start_server(name, Mode.STANDALONE, LOAD_CORE, following):
            wait_until(f"{name}'s replica", lambda: "state=online" in master.call("INFO"))
            yield master


def replication(plan: Plan) -> None:
    """one shard with one replica and the AOF on, beside peers that are sent WAIT"""
    table, keys = Table("one replica, AOF everysec", plan.servers), plan.scaled(KEYS)
    with ExitStack() as stack:
        servers = {name: stack.enter_context(replicated(name)) for name in plan.servers}
        for server in servers.values():
            load.fill(server, load.strings(keys))

        def race(label: str, batch: int, waits: bool, target: float) -> None:
            def one_round(name: str) -> Result:
                requests, sets = Load((SET,), keys, batch), 1
                if waits and name != LEVEE:
                    words = [
                        SET.replace("key", f"key{n + 1}" if n else "key") for n in range(batch)
                    ]
                    requests, sets = Load((" ; ".join([*words, "WAIT 1 0"]),), keys), batch
                result = load.run(servers[name], requests, "--duration", plan.seconds)
                # A replica that is left behind would work during the next server's turn.
                wait_until(f"{name}'s replica", lambda: is_level(servers[name]))
                return replace(result, requests=result.requests * sets)

            if plan.wants(label):
                table.add(label, *rates(plan.interleave(plan.servers, one_round, ROUNDS), target))

        race("SET pipeline 16, peers with WAIT", 16, True, 2)
        race("SET pipeline 16, peers asynchronous", 16, False, 1)
        race("SET pipeline 1, peers with WAIT", 1, True, 1.2)

        if LEVEE in servers and plan.wants("GET"):
            alone = stack.enter_context(start_server(LEVEE, Mode.STANDALONE, flags=LOGGING))
            load.fill(alone, load.strings(keys))
            pair = {ALONE: alone, LEVEE: servers[LEVEE]}
            table = Table("settled keys", list(pair))
            for pipeline in (1, 16, 64):
                label = f"GET pipeline {pipeline}"
                results = take_turns(label, Load((GET,), keys, pipeline), False, pair, plan)
                table.add(label, *rates(results, 0.9))


def is_level(master: Server) -> bool:
    replica = master.call("INFO", "replication").partition("offset=")[2].partition(",")[0]
    return int(replica or 0) >= master.info("replication", "master_repl_offset")
