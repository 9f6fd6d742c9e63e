"""redis-py's client-side cache stays right, on a node, on a cluster and through a router."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pytest
import redis
from redis.cache import CacheConfig

from harness import servers
from harness.wire import HOST, Connection

KEYS = [f"user:{number}" for number in range(30)]
SHARDS = 3


@dataclass
class Setting:
    reader: redis.Redis | redis.RedisCluster
    """Has a local cache."""
    writer: redis.Redis | redis.RedisCluster
    ports: list[int]

    def read_all(self) -> list[bytes | None]:
        return [self.reader.get(key) for key in KEYS]

    def on_each_node(self, *words: str) -> list[bytes]:
        replies = []
        for port in self.ports:
            with Connection(port) as connection:
                replies.append(connection.call(*words).text)
        return replies

    def total(self, field: str) -> int:
        lines = b"".join(self.on_each_node("INFO")).decode().splitlines()
        return sum(int(line.split(":")[1]) for line in lines if line.startswith(f"{field}:"))


@pytest.fixture(params=["node", "cluster", "router"])
def setting(request: pytest.FixtureRequest) -> Iterator[Setting]:
    def connect(client_type: type, ports: list[int]) -> Iterator[Setting]:
        with (
            client_type(HOST, ports[0], protocol=3, cache_config=CacheConfig()) as reader,
            client_type(HOST, ports[0]) as writer,
        ):
            for key in KEYS:
                writer.set(key, "old")
            yield Setting(reader, writer, ports)

    if request.param == "cluster":
        yield from connect(redis.RedisCluster, list(request.getfixturevalue("cluster").node_ports))
    elif request.param == "router":
        yield from connect(redis.Redis, [request.getfixturevalue("cluster").router_port])
    else:
        with servers.levee_node() as port:
            yield from connect(redis.Redis, [port])


def soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + servers.PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_reads_stay_local_until_a_write(setting: Setting) -> None:
    # redis-py empties its cache when it connects to a node again, as it does to its seed.
    setting.read_all()
    assert setting.read_all() == [b"old"] * len(KEYS)
    hits = setting.total("keyspace_hits")
    assert setting.read_all() == [b"old"] * len(KEYS)
    assert setting.total("keyspace_hits") == hits

    setting.writer.set(KEYS[0], "new")
    setting.writer.delete(KEYS[1])
    setting.writer.pexpire(KEYS[2], 50)
    assert soon(lambda: setting.read_all() == [b"new", None, None, *[b"old"] * (len(KEYS) - 3)])


def test_a_flush_empties_the_cache(setting: Setting) -> None:
    assert setting.read_all() == [b"old"] * len(KEYS)
    setting.on_each_node("FLUSHALL")
    assert soon(lambda: setting.read_all() == [None] * len(KEYS))


def test_a_small_table_leaves_nothing_stale(setting: Setting) -> None:
    setting.on_each_node("CONFIG", "SET", "tracking-table-max-keys", "2")
    assert setting.read_all() == [b"old"] * len(KEYS)
    assert soon(lambda: setting.total("tracking_total_keys") <= 2 * SHARDS)
    for key in KEYS:
        setting.writer.set(key, "new")
    assert soon(lambda: setting.read_all() == [b"new"] * len(KEYS))
    setting.on_each_node("CONFIG", "SET", "tracking-table-max-keys", "1000000")
