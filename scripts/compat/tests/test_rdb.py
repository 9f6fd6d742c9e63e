"""Snapshots and payloads mean the same to Levee as to Redis and Valkey, in both directions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

import pytest
from redis import Redis

from harness import servers
from harness.wire import HOST

FOLDER = Path(os.environ["LEVEE_CASES"], "rdb")
MISSING = pytest.mark.skip(reason=f"NOT loaded: no files in {FOLDER} (set LEVEE_CASES)")
SAMPLES = [pytest.param(path, id=path.name) for path in sorted(FOLDER.glob("*.rdb"))]
YEAR_2100 = 4_102_444_800_000
# Only one server reports these, or they describe how it stores a stream.
OWN_STREAM_FIELDS = (b"radix-tree-", b"idmp-", b"pids-", b"iids-", b"nacked-")

both_peers = pytest.mark.parametrize("peer", ["redis", "valkey"])


@contextmanager
def started(
    server: str, snapshot: bytes | None = None, *directives: str, **files: bytes
) -> Iterator[Redis]:
    files |= {} if snapshot is None else {"dump.rdb": snapshot}
    with servers.from_files(server, files, *directives) as port:
        client = Redis(HOST, port, protocol=3, single_connection_client=True)
        client.response_callbacks.clear()
        with client:
            yield client


def saved(client: Redis) -> bytes:
    call = client.execute_command
    call("SAVE")
    return Path(call("CONFIG", "GET", "dir")[b"dir"].decode(), "dump.rdb").read_bytes()


def keys(client: Redis) -> Iterator[tuple[int, bytes]]:
    """Each key's database is selected as it is yielded."""
    for database in range(16):
        client.execute_command("SELECT", database)
        yield from ((database, key) for key in client.execute_command("KEYS", "*"))


def shared_part(info: object) -> object:
    if isinstance(info, dict):
        return {k: shared_part(v) for k, v in info.items() if not k.startswith(OWN_STREAM_FIELDS)}
    return [shared_part(item) for item in info] if isinstance(info, list) else info


def value_of(client: Redis, key: bytes) -> object:
    call = client.execute_command
    match call("TYPE", key):
        case b"string":
            return call("GET", key)
        case b"list":
            return call("LRANGE", key, 0, -1)
        case b"set":
            return set(call("SMEMBERS", key))
        case b"zset":
            return call("ZRANGE", key, 0, -1, "WITHSCORES")
        case b"hash":
            fields = sorted(call("HGETALL", key).items())
            return fields, call("HPEXPIRETIME", key, "FIELDS", len(fields), *dict(fields))
        case _:
            return shared_part(call("XINFO", "STREAM", key, "FULL", "COUNT", 0))


def contents(client: Redis) -> dict[object, object]:
    call = client.execute_command
    found = {at: (value_of(client, at[1]), call("PEXPIRETIME", at[1])) for at in keys(client)}
    return found | {it[b"library_name"]: it for it in call("FUNCTION", "LIST", "WITHCODE")}


def assert_same(actual: dict, expected: dict) -> None:
    assert actual.keys() == expected.keys()
    assert [key for key in expected if actual[key] != expected[key]] == []


def fill(client: Redis, *, field_deadlines: bool) -> None:
    """Every type at sizes that call for each of its encodings."""
    call, random = client.execute_command, Random(1)
    integers = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)]
    words = ["", "007", "-0", *(f"member:{index}" for index in range(3000))]
    # The sizes at which a listpack's element takes another byte to repeat its own.
    edges = [*range(61, 66), *range(123, 129), 4095, 4096, *range(16_376, 16_381)]
    long = [random.randbytes(size) for size in edges] + [b"abc" * 40_000, b"x" * 300]
    for index, members in enumerate(
        [integers[:9], integers[:90], integers, range(900), words[:5], words, long, words + long]
    ):
        call("SELECT", index % 3)
        members = list(members)
        scores = [random.choice((0, -3, 0.1, 2**40, "inf", random.random())) for _ in members]
        pairs = list(zip(members, reversed(members), strict=True))
        call(
            "MSET", *(word for at, it in enumerate(members[:300]) for word in (f"{index}:{at}", it))
        )
        call("RPUSH", f"list{index}", *members)
        call("SADD", f"set{index}", *members)
        call(
            "ZADD",
            f"zset{index}",
            *(word for it in zip(scores, members, strict=True) for word in it),
        )
        call("HSET", f"hash{index}", *(word for pair in pairs for word in pair))
        call("PEXPIREAT", f"{('list', 'set', 'zset', 'hash')[index % 4]}{index}", YEAR_2100 + index)
        for offset, member in enumerate(members[:3] * field_deadlines):
            call("HPEXPIREAT", f"hash{index}", YEAR_2100 - 99_999 * offset, "FIELDS", 1, member)
        stream = f"stream{index}"
        for at, (name, value) in enumerate(pairs[:400]):
            call(
                "XADD", stream, f"{1 + at // 3 * 9**index}-*", *(["f"] if at % 5 else [name]), value
            )
        for group, consumer in ("ax", "ay", "bx"):
            if consumer == "x":
                call("XGROUP", "CREATE", stream, group, 0)
            call("XREADGROUP", "GROUP", group, consumer, "COUNT", 3**index, "STREAMS", stream, ">")
        call("XGROUP", "CREATECONSUMER", stream, "b", "idle")
        call("XDEL", stream, "1-0", "1-2")
    call("XGROUP", "CREATE", "empty", "g", "$", "MKSTREAM")
    call("XADD", "last", f"{2**64 - 1}-{2**64 - 1}", "f", "v")
    call("PFADD", "sketch", *words)
    call("SET", b"\x00\xff" * 9000, 1, "PXAT", YEAR_2100)
    call(
        "FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)"
    )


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
