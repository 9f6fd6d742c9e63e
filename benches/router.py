"""What a proxy's CPU buys. The nodes share the load's core, so the proxy may not be saturated."""

import socket
from contextlib import ExitStack
from dataclasses import replace

from . import load, throughput
from .load import GET, SET, Load
from .machine import HOST, BenchError, raise_file_limit
from .plan import Plan
from .servers import LEVEE, NUTCRACKER, TWEMPROXY, Server, start_proxy
from .table import Figure, Sample, Table
from .throughput import Row

KEYS = 100_000
DATA = load.strings(KEYS)
BIG_DATA = replace(load.strings(5000), value_size=16 << 10)
MGET = "MGET {key} {key2} {key3} {key4}"
ROWS = (
    Row("GET pipeline 1", DATA, Load((GET,), KEYS, 1), target=1),
    Row("SET pipeline 1", DATA, Load((SET,), KEYS, 1), target=1),
    Row("GET pipeline 16", DATA, Load((GET,), KEYS, 16), target=2),
    Row("SET pipeline 16", DATA, Load((SET,), KEYS, 16), target=2),
    Row("MGET of 4, pipeline 1", DATA, Load((MGET,), KEYS, 1), target=1),
    Row("MGET of 4, pipeline 16", DATA, Load((MGET,), KEYS, 16), target=2),
    Row("GET of 16 KB, pipeline 4", BIG_DATA, Load((GET,), BIG_DATA.keys, 4)),
)
IDLE_CLIENTS = 10_000


def proxy_names(plan: Plan) -> list[str]:
    names = [name for name in plan.names if name in (TWEMPROXY, LEVEE)]
    if TWEMPROXY in names and NUTCRACKER is None:
        print("\nSkipping twemproxy: its program, nutcracker, is not installed.")
        names.remove(TWEMPROXY)
    return names


def router(plan: Plan) -> None:
    """requests for each CPU-second of `levee router`, beside twemproxy"""
    names = proxy_names(plan)
    table = Table("router", names)
    raise_file_limit()
    with ExitStack() as stack:
        proxies = {name: stack.enter_context(start_proxy(name)) for name in names}
        if plan.wants("idle clients"):
            costs = {name: [Sample(idle_cost(proxy))] for name, proxy in proxies.items()}
            table.add("idle clients", Figure("bytes each", "lower", target_at_most=10_000), costs)
        for row in (row for row in ROWS if plan.wants(row.name)):
            for proxy in proxies.values():
                load.fill(proxy, replace(row.data, keys=plan.scaled(row.data.keys)))
            samples = {
                name: [Sample(r.requests / r.server_cpu_seconds / 1e6, r.cpu_use) for r in results]
                for name, results in throughput.measure(row, proxies, plan).items()
            }
            figure = Figure("M/CPU-second", "higher", decimals=3, target_ratio=row.target)
            table.add(row.name, figure, samples)


def idle_cost(proxy: Server) -> float:
    """The resident bytes for each of many connections that have made one request."""
    before = proxy.process.resident_bytes()
    with ExitStack() as clients:
        for _ in range(IDLE_CLIENTS):
            client = clients.enter_context(socket.create_connection((HOST, proxy.port)))
            client.sendall(b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n")
            if client.recv(64) != b"$-1\r\n":
                raise BenchError(f"{proxy.name} did not serve {IDLE_CLIENTS} clients")
        return (proxy.process.resident_bytes() - before) / IDLE_CLIENTS
