"""The append-only files that Redis and Valkey write load in Levee, and `redis-cli --rdb` works."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from redis import Redis

from contents import YEAR_2100, assert_same, contents, fill
from harness import servers
from harness.wire import HOST
from test_rdb import both_peers, started

LOGGING = ("--appendonly", "yes", "--appendfsync", "always", "--aof-timestamp-enabled", "yes")
# Each of these is logged as something else, or as several commands.
WRITES = f"""
    SELECT 5
    SET a 1 EX 99999
    INCRBYFLOAT a 0.1
    GETEX a PX 88888888
    MSETEX 2 b 1 c 2 EX 99999
    GETDEL c
    SADD s 1 2 3 4 5 6
    SPOP s 2
    ZADD z 1 a 2 b 3 c
    BZPOPMIN z 0
    ZMPOP 1 z MAX
    RPUSH l 3 1 2
    BLMOVE l m LEFT RIGHT 0
    SORT l STORE sorted
    HSETEX h EX 99999 FIELDS 3 a 1 b 2 c 3
    HINCRBYFLOAT h a 1.5
    HGETEX h PXAT {YEAR_2100} FIELDS 1 b
    HGETDEL h FIELDS 1 c
    XADD x MAXLEN ~ 5 * f v
    XADD x * f v
    XGROUP CREATE x g 0
    XREADGROUP GROUP g first STREAMS x >
    XAUTOCLAIM x g second 0 0 COUNT 1
    EVAL redis.call('INCR','n');redis.call('EXPIRE','n',99999) 0
    MULTI
    INCR n
    SELECT 6
    INCR n
    EXEC
    SWAPDB 6 7
"""


def folder_of(client: Redis) -> Path:
    return Path(client.execute_command("CONFIG", "GET", "dir")[b"dir"].decode())


def redis_files(client: Redis) -> dict[str, bytes]:
    root = folder_of(client)
    return {str(it.relative_to(root)): it.read_bytes() for it in root.glob("appendonlydir/*")}


def rewrite(client: Redis) -> None:
    client.execute_command("BGREWRITEAOF")
    deadline = time.monotonic() + servers.PATIENCE_SECONDS
    while len(list(folder_of(client).glob("appendonlydir/*.incr.aof"))) > 1:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def without_clock(value: object) -> object:
    """A log does not say when a consumer was last seen."""
    if isinstance(value, dict):
        kept = value.keys() - {b"seen-time", b"active-time"}
        return {key: without_clock(value[key]) for key in kept}
    return [without_clock(it) for it in value] if isinstance(value, list | tuple) else value


def in_one_file(files: dict[str, bytes]) -> dict[str, bytes]:
    """As before Redis 7."""
    parts = (files[name] for kind in (".base.", ".incr.") for name in files if kind in name)
    return {"appendonly.aof": b"".join(parts)}


@both_peers
@pytest.mark.parametrize("base", ["empty", "snapshot", "commands"])
def test_a_peers_log_loads_as_in_that_peer(peer: str, base: str) -> None:
    preamble = "no" if base == "commands" else "yes"
    with started(peer, None, *LOGGING, "--aof-use-rdb-preamble", preamble) as writer:
        writer.execute_command("CONFIG", "SET", "appendfsync", "no")
        fill(writer, field_deadlines=True)
        if base != "empty":
            rewrite(writer)
        writer.execute_command("CONFIG", "SET", "appendfsync", "always")
        for line in WRITES.strip().splitlines():
            writer.execute_command(*line.split())
        files = redis_files(writer)
    with started(peer, None, *LOGGING, **files) as oracle:
        expected = without_clock(contents(oracle))

    with started("levee", **files) as reader:
        assert_same(without_clock(contents(reader)), expected)
        assert redis_files(reader) == files
        inspect = [os.environ["LEVEE_BIN"], "inspect", folder_of(reader) / "appendonlydir"]
        assert b"No damage found" in subprocess.check_output(inspect)
    if base == "snapshot":
        with started("levee", **in_one_file(files)) as reader:
            assert_same(without_clock(contents(reader)), expected)


def test_redis_cli_fetches_a_snapshot(tmp_path: Path) -> None:
    with started("levee") as writer:
        fill(writer, field_deadlines=True)
        port = str(writer.connection_pool.connection_kwargs["port"])
        cli = [servers.redis_tool("redis-cli"), "-h", HOST, "-p", port]
        subprocess.run([*cli, "--rdb", tmp_path / "fetched"], check=True, timeout=60)
        with started("redis", (tmp_path / "fetched").read_bytes()) as reader:
            assert_same(contents(reader), contents(writer))
