"""Publishing to subscribers, and reads that the server tracks for clients' caches."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Thread

from . import load, throughput
from .load import GET, SET, Load
from .machine import HOST, BenchError, wait_until
from .plan import Plan
from .servers import Mode, Server, start_server
from .table import Table
from .throughput import Row
from .workloads import PIPELINE

TARGET = 2
CHANNEL = "news"
SUBSCRIBERS = (1, 10, 100)
# Few publishers, or one turn of theirs would put a subscriber past its output limit.
PUBLISH = Load((f"PUBLISH {CHANNEL} {{value}}",), keys=1, pipeline=PIPELINE, connections=10)

KEYS = 500_000
TRACKING = ("--resp3", "--setup", "CLIENT TRACKING ON")
DATA = load.strings(KEYS)
TRACKED = (
    Row("tracked GET", DATA, Load((GET,), KEYS, PIPELINE, flags=TRACKING), TARGET),
    Row(
        "tracked GET and SET", DATA, Load((f"9:{GET}", SET), KEYS, PIPELINE, flags=TRACKING), TARGET
    ),
)


def messaging(plan: Plan) -> None:
    """PUBLISH to 1, 10 and 100 subscribers, and reads under CLIENT TRACKING"""
    for mode in plan.modes:
        table = Table(f"pub/sub, {mode}", plan.servers)
        for subscribers in SUBSCRIBERS:
            if plan.wants(label := f"PUBLISH to {subscribers}"):
                fan_out(label, subscribers, mode, plan, table)
    throughput.compare("tracking", TRACKED, plan)


def fan_out(label: str, subscribers: int, mode: Mode, plan: Plan, table: Table) -> None:
    with ExitStack() as stack:
        servers = {name: stack.enter_context(start_server(name, mode)) for name in plan.servers}
        for server in servers.values():
            stack.enter_context(audience(server, subscribers))
        results = throughput.take_turns(label, PUBLISH, False, servers, plan)
    table.add(label, *throughput.rates(results, TARGET))


@contextmanager
def audience(server: Server, size: int) -> Iterator[None]:
    def is_whole() -> bool:
        return server.call("PUBSUB", "NUMSUB", CHANNEL).split()[-1] == str(size)

    with ExitStack() as stack:
        for _ in range(size):
            connection = stack.enter_context(socket.create_connection((HOST, server.port)))
            connection.sendall(f"SUBSCRIBE {CHANNEL}\r\n".encode())
            reader = Thread(target=discard, args=(connection,))
            reader.start()
            stack.callback(reader.join)
            stack.callback(connection.shutdown, socket.SHUT_RD)
        wait_until(f"{server.name} to have its subscribers", is_whole)
        yield
        # Publishing to nobody is cheap, so a lost subscriber would flatter the server.
        if not is_whole():
            raise BenchError(f"{server.name} dropped subscribers that fell behind")


def discard(connection: socket.socket) -> None:
    """MSG_TRUNC has the kernel drop the bytes uncopied, which spares the load's core."""
    room = bytearray(1 << 20)
    while connection.recv_into(room, 0, socket.MSG_TRUNC):
        pass
