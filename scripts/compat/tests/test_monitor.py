"""What MONITOR shows, held against Redis."""

import pytest
import redis

from conftest import Servers
from harness.grammar import Via
from harness.wire import HOST, Connection, command

REQUESTS = [
    command("SET", "a", b"\"quoted\" 'line'\r\n+forged \\ \a\b\t\x00\x7f"),
    command("MGET", "a", "b", "c"),
    command("INCR", "a"),
    command("GET"),
    command("NOSUCHCOMMAND", "a"),
    command("CONFIG", "GET", "port"),
    command("AUTH", "nobody", "secret"),
    command("SELECT", 1),
    command("MULTI"),
    command("RPUSH", "list", 1),
    command("MONITOR"),
    command("EXEC"),
    command("BLPOP", "none", "0.01"),
    command("EVAL", "return redis.call('llen', KEYS[1])", 1, "list"),
]


def watch(port: int) -> list[tuple[int, str, str]]:
    with (
        Connection(port) as client,
        redis.Redis(HOST, port, socket_timeout=30).monitor() as monitor,
    ):
        for request in REQUESTS:
            client.call(*request)
        shown = [monitor.next_command()]
        while shown[-1]["client_type"] != "lua":
            shown.append(monitor.next_command())
        client.call("FLUSHALL")
    return [(line["db"], line["client_type"], line["command"]) for line in shown]


@pytest.mark.parametrize("via", [Via.NODE, Via.ROUTER], ids=["node", "router"])
def test_the_same_commands_in_the_same_order(compared: Servers, via: Via) -> None:
    expected, actual = map(watch, compared.ports(via))

    assert (1, "lua", "llen list") in expected
    assert actual == expected
