"""Filling a server with every type, and reading all that it holds."""

from collections.abc import Iterator
from random import Random

from redis import Redis

from harness.wire import HOST

YEAR_2100 = 4_102_444_800_000
# Valkey allows later ones.
LAST_FIELD_DEADLINE = 2**46 - 1
# Only one server reports these, or they describe how it stores a stream.
OWN_STREAM_FIELDS = (b"radix-tree-", b"idmp-", b"pids-", b"iids-", b"nacked-")


def connect(port: int, password: str | None = None) -> Redis:
    client = Redis(HOST, port, password=password, protocol=3, single_connection_client=True)
    client.response_callbacks.clear()
    return client


def keys(client: Redis, databases: int = 16) -> Iterator[tuple[int, bytes]]:
    """Each key's database is selected as it is yielded."""
    for database in range(databases):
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
            deadlines = call("HPEXPIRETIME", key, "FIELDS", len(fields), *dict(fields))
            return fields, [min(deadline, LAST_FIELD_DEADLINE) for deadline in deadlines]
        case _:
            return shared_part(call("XINFO", "STREAM", key, "FULL", "COUNT", 0))


def contents(client: Redis, databases: int = 16) -> dict[object, object]:
    call = client.execute_command
    found = {
        at: (value_of(client, at[1]), call("PEXPIRETIME", at[1])) for at in keys(client, databases)
    }
    return found | {it[b"library_name"]: it for it in call("FUNCTION", "LIST", "WITHCODE")}


def assert_same(actual: dict, expected: dict) -> None:
    differing = [key for key in actual | expected if actual.get(key) != expected.get(key)]
    for key in differing[:1]:
        shown = (repr(key)[:80], *(repr(it.get(key))[:2000] for it in (expected, actual)))
        raise AssertionError("{} differ, such as {}:\n{}\nbut\n{}".format(len(differing), *shown))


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
