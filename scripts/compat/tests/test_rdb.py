"""Snapshots and payloads mean the same to Levee as to Redis and Valkey, in both directions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from redis import Redis

from contents import assert_same, connect, contents, fill, keys
from harness import servers

FOLDER = Path(os.environ["LEVEE_CASES"], "rdb")
MISSING = pytest.mark.skip(reason=f"NOT loaded: no files in {FOLDER} (set LEVEE_CASES)")
SAMPLES = [pytest.param(path, id=path.name) for path in sorted(FOLDER.glob("*.rdb"))]

both_peers = pytest.mark.parametrize("peer", ["redis", "valkey"])


@contextmanager
def started(
    server: str, snapshot: bytes | None = None, *directives: str, **files: bytes
) -> Iterator[Redis]:
    files |= {} if snapshot is None else {"dump.rdb": snapshot}
    with servers.from_files(server, files, *directives) as port, connect(port) as client:
        yield client


def saved(client: Redis) -> bytes:
    call = client.execute_command
    call("SAVE")
    return Path(call("CONFIG", "GET", "dir")[b"dir"].decode(), "dump.rdb").read_bytes()


@pytest.mark.parametrize("path", SAMPLES or [pytest.param(None, marks=MISSING)])
def test_a_sample_loads_as_in_redis_and_is_saved_for_both_peers(path: Path) -> None:
    with started("redis", path.read_bytes()) as redis, started("levee", path.read_bytes()) as levee:
        expected, rewritten = contents(redis), saved(levee)
        assert_same(contents(levee), expected)
    for peer in ["redis"] if "hfe" in path.name else ["redis", "valkey"]:
        with started(peer, rewritten) as reader:
            assert_same(contents(reader), expected)


@both_peers
def test_a_peers_snapshot_loads(peer: str) -> None:
    with started(peer) as writer:
        fill(writer, field_deadlines=True)
        with started("levee", saved(writer)) as reader:
            assert_same(contents(reader), contents(writer))


@both_peers
def test_a_snapshot_loads_in_a_peer(peer: str) -> None:
    with started("levee") as writer:
        fill(writer, field_deadlines=peer == "redis")
        with started(peer, saved(writer)) as reader:
            assert_same(contents(reader), contents(writer))


@pytest.mark.parametrize(
    ("source", "target"),
    [("levee", "redis"), ("levee", "valkey"), ("redis", "levee"), ("valkey", "levee")],
)
def test_payloads_interchange(source: str, target: str) -> None:
    with started(source) as writer, started(target) as reader:
        ask, tell = writer.execute_command, reader.execute_command
        fill(writer, field_deadlines=target != "valkey")
        if target != "levee":
            tell("CONFIG", "SET", "sanitize-dump-payload", "yes")
        for database, key in keys(writer):
            tell("SELECT", database)
            tell("RESTORE", key, max(ask("PEXPIRETIME", key), 0), ask("DUMP", key), "ABSTTL")
        tell("FUNCTION", "RESTORE", ask("FUNCTION", "DUMP"))
        assert_same(contents(reader), contents(writer))


@pytest.mark.parametrize(
    ("line", "name"), [("ARSET odd 0 x", "array"), ("VADD odd VALUES 2 1 1 e", "vectorset")]
)
def test_a_type_that_levee_lacks_is_named_with_its_key(line: str, name: str) -> None:
    with started("redis") as writer:
        writer.execute_command(*line.split())
        snapshot = saved(writer)
    with pytest.raises(RuntimeError, match=f"key 'odd'.*'{name}'"), started("levee", snapshot):
        pass
