"""Real clients and tools, on their default settings."""

import csv
import subprocess
from collections.abc import Iterator

import pytest
import redis

from harness import servers
from harness.servers import Cluster
from harness.wire import HOST

KEYS = [f"user:{number}" for number in range(200)]


@pytest.fixture(scope="module")
def node_port() -> Iterator[int]:
    with servers.levee_node() as port:
        yield port


@pytest.fixture(params=["node", "router"])
def plain_port(request: pytest.FixtureRequest) -> int:
    if request.param == "node":
        return request.getfixturevalue("node_port")
    return request.getfixturevalue("cluster").router_port


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def protocol(request: pytest.FixtureRequest) -> int:
    return request.param


def run_tool(name: str, *arguments: object, stdin: str = "") -> str:
    words = [servers.redis_tool(name), *map(str, arguments)]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def test_redis_py(plain_port: int, protocol: int) -> None:
    with redis.Redis(HOST, plain_port, protocol=protocol, client_name="shop") as client:
        assert client.client_getname() in ("shop", b"shop")
        assert client.info("server")["redis_version"] == "7.4.0"

        assert client.mset({key: key for key in KEYS})
        assert client.mget([*KEYS, "absent"]) == [*map(str.encode, KEYS), None]
        assert client.set(KEYS[0], "other", nx=True) is None
        assert client.set(KEYS[0], b"\x00\xff", ex=1000, get=True) == KEYS[0].encode()
        assert 900 < client.ttl(KEYS[0]) <= 1000
        with pytest.raises(redis.ResponseError, match="not an integer"):
            client.incr(KEYS[0])
        assert client.delete(*KEYS, "absent") == len(KEYS)

        pipeline = client.pipeline(transaction=False)
        for amount, key in enumerate(KEYS):
            pipeline.incrby(key, amount)
        assert pipeline.execute() == list(range(len(KEYS)))
        assert client.unlink(*KEYS) == len(KEYS)


def test_redis_py_cluster(cluster: Cluster, protocol: int) -> None:
    with redis.RedisCluster(HOST, cluster.node_ports[0], protocol=protocol) as client:
        assert sorted(node.port for node in client.get_primaries()) == list(cluster.node_ports)
        client.flushall()

        client.mset_nonatomic({key: key for key in KEYS})
        assert sorted(client.scan_iter(count=7)) == sorted(map(str.encode, KEYS))
        sizes = [client.dbsize(target_nodes=node) for node in client.get_primaries()]
        assert sum(sizes) == len(KEYS)
        assert min(sizes) > 0

        pipeline = client.pipeline()
        for key in KEYS:
            pipeline.getdel(key)
        assert pipeline.execute() == list(map(str.encode, KEYS))


def test_redis_cli_follows_redirections(cluster: Cluster) -> None:
    writes = "".join(f"SET {key} {key}\n" for key in KEYS)
    reads = "".join(f"GET {key}\n" for key in KEYS)

    run_tool("redis-cli", "-c", "-p", cluster.node_ports[0], stdin=writes)
    lines = run_tool("redis-cli", "-c", "-p", cluster.node_ports[1], stdin=reads).splitlines()

    values = [line for line in lines if not line.startswith("-> Redirected to slot")]
    assert values == KEYS
    assert len(lines) > len(values)
    assert run_tool("redis-cli", "-p", cluster.router_port, "MGET", *KEYS).splitlines() == KEYS


def test_redis_cli_cluster_check(cluster: Cluster) -> None:
    report = run_tool("redis-cli", "--cluster", "check", f"{HOST}:{cluster.node_ports[0]}")

    assert "All nodes agree about slots configuration" in report
    assert "All 16384 slots covered" in report
    assert "keys in 3 masters" in report


def benchmark(*arguments: object) -> list[str]:
    """The tests that ran. redis-benchmark exits with a failure on any error reply."""
    load = ("-n", 2000, "-c", 10, "-P", 4, "-r", 1000, "--csv")
    lines = run_tool("redis-benchmark", *load, *arguments).splitlines()
    return [row["test"] for row in csv.DictReader(line for line in lines if line.startswith('"'))]


def test_redis_benchmark(plain_port: int) -> None:
    ran = benchmark("-p", plain_port, "-t", "ping,set,get,incr,mset")

    assert ran == ["PING_INLINE", "PING_MBULK", "SET", "GET", "INCR", "MSET (10 keys)"]


def test_redis_benchmark_cluster(cluster: Cluster) -> None:
    assert benchmark("--cluster", "-p", cluster.node_ports[0], "-t", "set,get") == ["SET", "GET"]
