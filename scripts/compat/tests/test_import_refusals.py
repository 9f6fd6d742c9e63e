"""A live import that is refused leaves the cluster's keys alone, even with `--replace`."""

import subprocess
from collections.abc import Iterator

import pytest

from harness import servers
from harness.wire import HOST, Connection
from test_transfer import AT_ONCE, Target, redis_cluster


@pytest.fixture(scope="module")
def target() -> Iterator[Target]:
    """Three shards of 20 MB, with one key."""
    with servers.levee_cluster(shards=3) as cluster:
        for port in cluster.node_ports:
            with Connection(port) as node:
                assert not node.call("CONFIG", "SET", "maxmemory", "20mb").is_error
        with Connection(cluster.router_port) as router:
            router.call("SET", "kept", 1)
        yield Target(cluster.node_ports[0])


def refusal(target: Target, port: int, option: str = "--replace") -> str:
    words = target.words("import", "--from", f"{HOST}:{port}", "--once", option)
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stdout
    assert target.contents() == {(0, b"kept"): (b"1", -1)}
    return done.stderr


@pytest.mark.parametrize(
    ("lines", "option", "complaint"),
    [
        (["ACL SETUSER default -psync"], "--replace", "NOPERM"),
        (["SELECT 20", "SET a 1"], "--replace", "there are keys in database 20"),
        (["SETRANGE a 80000000 x"], "--replace", "it has room for 20.00 MiB"),
        (["SELECT 3", "SETRANGE a 25000000 x"], "--replace", "it has room for 20.00 MiB"),
        (["SET a 1"], "--merge", "--merge cannot be used with --from"),
    ],
)
def test_a_standalone_source(target: Target, lines: list[str], option: str, complaint: str) -> None:
    with (
        servers.from_files("redis", {}, *AT_ONCE, "--databases", "32") as port,
        Connection(port) as source,
    ):
        assert not any(source.call(*line.split()).is_error for line in lines)
        assert complaint in refusal(target, port, option)


def test_one_master_of_a_cluster_refuses_replicas(target: Target) -> None:
    with redis_cluster() as ports, Connection(ports[2]) as last:
        last.call("ACL", "SETUSER", "default", "-psync")
        assert "NOPERM" in refusal(target, ports[0])
