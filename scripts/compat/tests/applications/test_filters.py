"""redis-py's interface to RedisBloom, in both protocols."""

from collections.abc import Iterator

import pytest
from redis import Redis

from harness.deployment import Deployment
from harness.wire import HOST

ITEMS = [f"product:{number}" for number in range(2000)]


@pytest.fixture(params=[("node", 2), ("node", 3), ("router", 3)], ids=str)
def client(deployed: Deployment, request: pytest.FixtureRequest) -> Iterator[Redis]:
    target, protocol = request.param
    with Redis(HOST, deployed.port(target), protocol=protocol) as client:
        client.delete("filter", "copy")
        yield client


def test_bloom(client: Redis) -> None:
    bloom = client.bf()
    assert bloom.reserve("filter", 0.01, 500, expansion=4)
    assert bloom.add("filter", "first")
    added = sum(bloom.madd("filter", *ITEMS))
    assert bloom.card("filter") == added + 1
    assert all(bloom.mexists("filter", *ITEMS))
    assert sum(bloom.mexists("filter", *range(10_000))) <= 100
    info = bloom.info("filter")
    assert (info[b"Capacity"] if isinstance(info, dict) else info.capacity) == 2500
    assert list(bloom.insert("filter", ["first"], noCreate=True)) == [0]


def test_cuckoo(client: Redis) -> None:
    cuckoo = client.cf()
    assert cuckoo.reserve("filter", 500, expansion=2, bucket_size=4, max_iterations=50)
    assert all(cuckoo.insert("filter", ITEMS))
    assert cuckoo.add("filter", ITEMS[0])
    assert not cuckoo.addnx("filter", ITEMS[0])
    assert cuckoo.count("filter", ITEMS[0]) == 2
    assert cuckoo.delete("filter", ITEMS[1])
    assert not cuckoo.exists("filter", ITEMS[1])
    assert all(cuckoo.mexists("filter", *ITEMS[2:]))


@pytest.mark.parametrize("kind", ["bf", "cf"])
def test_copying_in_chunks(client: Redis, kind: str) -> None:
    filters = getattr(client, kind)()
    filters.insert("filter", ITEMS, capacity=500_000)
    iterator, chunks = 0, 0
    while (chunk := filters.scandump("filter", iterator))[0] != 0:
        iterator, chunks = chunk[0], chunks + 1
        assert filters.loadchunk("copy", *chunk)

    assert chunks > 3
    assert client.dump("copy") == client.dump("filter")
    assert all(filters.mexists("copy", *ITEMS))
