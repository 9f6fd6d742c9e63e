"""redis-py doing what applications use it for, on its default settings."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis, RedisCluster
from redis.cache import CacheConfig
from redis.exceptions import LockNotOwnedError

from harness.deployment import Deployment, wait_until
from harness.servers import PATIENCE_SECONDS
from harness.wire import HOST


@pytest.fixture(params=["node", "cluster", "router"])
def client(deployed: Deployment, request: pytest.FixtureRequest) -> Iterator[Redis]:
    kind = RedisCluster if request.param == "cluster" else Redis
    with kind(HOST, deployed.port(request.param), decode_responses=True) as client:
        yield client


def test_every_type(client: Redis) -> None:
    client.hset("session", mapping={"user": "ada", "token": "x"})
    assert client.hexpire("session", 600, "token", "absent") == [1, -2]
    assert client.hgetall("session") == {"user": "ada", "token": "x"}

    client.lpush("recent", *range(500))
    client.ltrim("recent", 0, 2)
    assert client.lrange("recent", 0, -1) == ["499", "498", "497"]

    client.sadd("{tags}a", *range(0, 900, 2))
    client.sadd("{tags}b", *range(0, 900, 3))
    assert set(client.sinter("{tags}a", "{tags}b")) == set(map(str, range(0, 900, 6)))
    assert len(set(client.sscan_iter("{tags}a"))) == 450

    client.zadd("scores", {f"player:{number}": number / 2 for number in range(500)})
    assert client.zincrby("scores", 1000, "player:1") == 1000.5
    top = client.zrange("scores", 0, 1, desc=True, withscores=True)
    assert [tuple(row) for row in top] == [("player:1", 1000.5), ("player:499", 249.5)]

    client.setbit("seen", 1000, 1)
    client.pfadd("visitors", "a", "b", "a")
    assert (client.bitcount("seen"), client.pfcount("visitors")) == (1, 2)

    client.geoadd("shops", (13.40, 52.52, "berlin", 2.35, 48.86, "paris"))
    assert client.geosearch("shops", longitude=13, latitude=52, radius=99, unit="km") == ["berlin"]


def test_a_consumer_group(client: Redis) -> None:
    client.xgroup_create("orders", "packers", mkstream=True)
    ids = [client.xadd("orders", {"number": number}) for number in range(3)]

    client.xreadgroup("packers", "first", {"orders": ">"}, count=2)
    assert client.xack("orders", "packers", ids[0]) == 1
    _, claimed, _ = client.xautoclaim("orders", "packers", "second", min_idle_time=0)

    assert claimed == [(ids[1], {"number": "1"})]
    assert client.xpending("orders", "packers")["consumers"] == [{"name": "second", "pending": 1}]


def test_a_lock_admits_one_at_a_time(client: Redis) -> None:
    def count(_: int) -> None:
        with client.lock("lock", timeout=600, sleep=0.002, blocking_timeout=PATIENCE_SECONDS):
            client.set("count", int(client.get("count") or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(100)))

    assert client.get("count") == "100"


def test_a_lock_that_has_expired_is_lost(client: Redis) -> None:
    first, second = client.lock("lock", timeout=0.05), client.lock("lock", timeout=600)
    assert first.acquire()
    assert second.acquire(blocking_timeout=PATIENCE_SECONDS)

    with pytest.raises(LockNotOwnedError):
        first.release()
    assert second.extend(600)
    assert client.ttl("lock") > 600


def test_watched_transfers_keep_their_total(client: Redis) -> None:
    accounts = ["{bank}a", "{bank}b"] if isinstance(client, RedisCluster) else ["a", "b"]
    client.mset(dict.fromkeys(accounts, 100))

    def transfer(pipeline) -> None:
        source, target = (int(pipeline.get(account)) for account in accounts)
        pipeline.multi()
        pipeline.set(accounts[0], source - 1)
        pipeline.set(accounts[1], target + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.transaction(transfer, *accounts), range(60)))

    assert client.mget(accounts) == ["40", "160"]


def test_blocked_consumers_get_each_job_once(client: Redis) -> None:
    with ThreadPoolExecutor(4) as pool:
        taken = pool.map(lambda _: client.blpop("jobs", PATIENCE_SECONDS)[1], range(40))
        for number in range(40):
            client.rpush("jobs", number)

        assert sorted(map(int, taken)) == list(range(40))


def test_publishing(client: Redis) -> None:
    channels = [f"news.{number}" for number in range(10)]
    with client.pubsub() as subscriber:
        subscriber.subscribe("ready")
        subscriber.psubscribe("news.*")
        kinds = [subscriber.get_message(timeout=PATIENCE_SECONDS)["type"] for _ in range(2)]
        assert kinds == ["subscribe", "psubscribe"]

        for channel in channels:
            client.publish(channel, "text")
        heard = [subscriber.get_message(timeout=PATIENCE_SECONDS)["channel"] for _ in channels]

    assert sorted(heard) == channels


@pytest.mark.parametrize(
    ("entrance", "kind"), [("node", Redis), ("cluster", RedisCluster), ("router", Redis)]
)
def test_a_local_cache_is_used_and_invalidated(deployed: Deployment, entrance, kind) -> None:
    port = deployed.port(entrance)
    with (
        kind(HOST, port) as writer,
        kind(HOST, port, protocol=3, cache_config=CacheConfig()) as reader,
    ):

        def reads_served() -> int:
            owner = (
                writer.get_node_from_key("price").redis_connection
                if kind is RedisCluster
                else writer
            )
            return owner.info("stats")["keyspace_hits"]

        writer.set("price", 1)
        before = reads_served()
        assert [reader.get("price") for _ in range(5)] == [b"1"] * 5
        assert reads_served() == before + 1

        writer.set("price", 2)
        wait_until("the new price", lambda: reader.get("price") == b"2")
