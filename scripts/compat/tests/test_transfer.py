"""`levee import` from running Redis and Valkey servers, and `levee export` to them."""

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random

import pytest
from redis import RedisCluster

from contents import assert_same, connect, contents, fill, keys
from families import FAMILIES
from harness import servers
from harness.deployment import freeze, wait_until
from harness.episodes import Episodes
from harness.grammar import Via
from harness.wire import HOST, SILENCE, Command, Connection

AT_ONCE = ("--repl-diskless-sync-delay", "0")
DATA_FAMILIES = (
    *("strings", "keys", "expiry", "lists", "sets", "sorted_sets", "hashes", "streams"),
    *("bitmaps", "geo", "hyperloglogs", "databases", "dumps", "sort"),
)
# A replica's consumers have its own times.
LOCAL_STREAM_FIELDS = (b"seen-time", b"active-time")


class Target:
    """A cluster of three shards with a replica each."""

    def __init__(self, first_port: int) -> None:
        self.seed = f"{HOST}:{first_port}"

    def words(self, *words: object) -> list[str]:
        return [os.environ["LEVEE_BIN"], *map(str, words), "--seed", self.seed, "--yes", "--json"]

    def run(self, *words: object) -> dict:
        done = subprocess.run(self.words(*words), capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def masters(self) -> list[int]:
        return [int(it["address"].split(":")[1]) for it in self.run("cluster", "status")["shards"]]

    def contents(self) -> dict:
        return joined_contents(self.masters())


class Importer:
    def __init__(self, process: subprocess.Popen, log: Path) -> None:
        self.process, self._log = process, log

    def wait_for(self, text: str) -> None:
        wait_until(text, lambda: text in self._log.read_text() or self.process.poll() is not None)
        assert text in self._log.read_text()

    def wait_until_acknowledged(self, writer: Connection, replicas: int = 1) -> None:
        def is_acknowledged() -> bool:
            assert self.process.poll() is None, self._log.read_text()
            return writer.call("WAIT", replicas, 500).integer == replicas

        wait_until("the importer's acknowledgement", is_acknowledged)

    def cut_over(self) -> dict:
        self.process.send_signal(signal.SIGINT)
        output, _ = self.process.communicate(timeout=servers.PATIENCE_SECONDS)
        assert self.process.returncode == 0, self._log.read_text()
        return json.loads(output)["outcome"]

    def failure(self) -> str:
        assert self.process.wait(servers.PATIENCE_SECONDS) == 1
        return self._log.read_text()


@contextmanager
def following(target: Target, port: int, *options: str) -> Iterator[Importer]:
    words = target.words("import", "--from", f"{HOST}:{port}", "--replace", *options)
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            importer = Importer(process, Path(log.name))
            importer.wait_for("Following")
            yield importer
        finally:
            process.kill()


def has_keys(port: int) -> bool:
    with connect(port) as client:
        return any(keys(client))


def joined_contents(ports: Sequence[int], databases: int = 16) -> dict:
    found = {}
    for port in ports:
        with connect(port) as client:
            found |= contents(client, databases)
    return found


def as_replicated(value: object) -> object:
    if isinstance(value, dict):
        return {k: as_replicated(v) for k, v in value.items() if k not in LOCAL_STREAM_FIELDS}
    if isinstance(value, list | tuple):
        return [as_replicated(item) for item in value]
    # A HyperLogLog's header has a cached count, which each copy keeps for itself.
    return value[16:] if isinstance(value, bytes) and value.startswith(b"HYLL") else value


@pytest.fixture(scope="module")
def target() -> Iterator[Target]:
    with servers.levee_cluster(shards=3, replicas=1) as cluster:
        yield Target(cluster.node_ports[0])


@contextmanager
def redis_cluster(replicas: int = 0) -> Iterator[list[int]]:
    """Three masters, and then so many replicas of the first."""
    with ExitStack() as running:
        options = (*AT_ONCE, "--cluster-enabled", "yes")
        ports = [
            running.enter_context(
                servers.from_files("redis", {}, *options, is_ready=b"CLUSTERDOWN")
            )
            for _ in range(3 + replicas)
        ]
        nodes = [running.enter_context(Connection(port)) for port in ports]
        for node, slots in zip(nodes, [(0, 5000), (5001, 11000), (11001, 16383)], strict=False):
            node.call("CLUSTER", "ADDSLOTSRANGE", *slots)
        for at, node in enumerate(nodes):
            for port in ports[:at]:
                node.call("CLUSTER", "MEET", HOST, port)
        for node in nodes:
            wait_until("the cluster", lambda it=node: b"state:ok" in it.call("CLUSTER", "INFO").raw)
        for node in nodes[3:]:
            node.call("CLUSTER", "REPLICATE", nodes[0].call("CLUSTER", "MYID").text)
            wait_until("the replica", lambda it=node: b"status:up" in it.call("INFO").raw)
        yield ports


@contextmanager
def writing(port: int) -> Iterator[list[int]]:
    """Writes that would show if one were lost, repeated or out of order. Yields their count."""
    stop, rounds, random = threading.Event(), [0], Random(1)

    def write() -> None:
        with RedisCluster(HOST, port) as client:
            while not stop.is_set():
                batch = client.pipeline()
                for number in random.sample(range(500), 20):
                    batch.incr(f"count:{number}").rpush(f"log:{number}", rounds[0])
                    batch.hincrby(f"hash:{number}", str(rounds[0] % 7), 3)
                    batch.set(f"timed:{number}", rounds[0], ex=1000).zincrby("board", 1, number)
                batch.execute()
                client.eval("redis.call('APPEND', KEYS[1], redis.call('TIME')[2])", 1, "times")
                rounds[0] += 1

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield rounds
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()


def test_a_redis_cluster_under_writes_arrives_identical(target: Target) -> None:
    def let_some_pass() -> None:
        enough = rounds[0] + 20
        wait_until("more writes", lambda: rounds[0] >= enough)

    with redis_cluster(replicas=1) as ports, ExitStack() as stack:
        first, second, third, replica = (stack.enter_context(Connection(port)) for port in ports)
        with writing(ports[0]) as rounds:
            let_some_pass()
            importer = stack.enter_context(following(target, ports[3]))
            for master in (first, second, third):
                for name in ("kept", "dropped"):
                    code = f"#!lua name={name}\nredis.register_function('{name}', function() end)"
                    master.call("FUNCTION", "LOAD", code)
                master.call("FUNCTION", "DELETE", "dropped")
            second.call("FLUSHALL")
            let_some_pass()
            assert third.call("CLIENT", "KILL", "TYPE", "replica").integer == 1
            let_some_pass()
            replica.call("CLUSTER", "FAILOVER")
            wait_until("the source's failover", lambda: b"role:slave" in first.call("INFO").raw)
            let_some_pass()
            with Connection(target.masters()[1]) as master:
                process = master.call("INFO").raw.split(b"process_id:")[1].split()[0]
            os.kill(int(process), signal.SIGSTOP)
            try:
                old = target.masters()[1]
                wait_until("the target's failover", lambda: target.masters()[1] != old)
            finally:
                os.kill(int(process), signal.SIGCONT)
            let_some_pass()
        outcome = importer.cut_over()
        expected = joined_contents(ports[1:], databases=1)
        assert_same(target.contents(), expected)
        assert len(expected) > 1000
        assert outcome["reconnections"] >= 2


@pytest.mark.parametrize(("peer", "diskless"), [("valkey", "no"), ("redis", "yes")])
def test_random_writes_to_a_standalone_server_arrive_as_in_its_own_replica(
    target: Target, pytestconfig: pytest.Config, peer: str, diskless: str
) -> None:
    """A master keeps some things to itself, such as a consumer that has claimed nothing."""
    seed, steps = pytestconfig.getoption("seed"), pytestconfig.getoption("steps")
    episodes = Episodes(FAMILIES, Via.NODE, extensions=False)
    with ExitStack() as stack:
        enter, options = stack.enter_context, (*AT_ONCE, "--repl-diskless-sync", diskless)
        port = enter(servers.from_files(peer, {}, *options))
        source, writer = enter(connect(port)), enter(Connection(port))
        fill(source, field_deadlines=True)
        writer.call("ACL", "SETUSER", "mover", "on", ">secret", "+psync", "+replconf", "+info")
        replica = enter(servers.from_files(peer, {}, "--replicaof", HOST, str(port)))
        importer = enter(following(target, port, "--user", "mover", "--password", "secret"))
        masters = target.masters()

        def compare(oracle: int) -> None:
            writer.call("SET", "settled", 1)
            importer.wait_until_acknowledged(writer, replicas=2)
            assert_same(*(as_replicated(joined_contents(it)) for it in (masters, [oracle])))

        compare(port)
        for family in DATA_FAMILIES:
            writer.call("FLUSHALL")
            for episode in episodes.generate(family, f"{seed}", steps // 6):
                requests = [request for it in episode for request in as_importable(it.request)]
                assert SILENCE not in writer.pipeline(requests)
                compare(replica)
        assert importer.cut_over()["writes"] > steps // 4


def as_importable(request: Command) -> list[Command]:
    name, *words = (word.upper() for word in request)
    has_pattern = name == b"SORT" and b"STORE" in words and any(b"*" in word for word in words[1:])
    if has_pattern or name == b"SWAPDB":
        return []
    # Valkey would wait for ever on some that Redis refuses, except in a transaction.
    may_block = name.startswith((b"BL", b"BR", b"BZ", b"XREAD"))
    return [(b"MULTI",), request, (b"EXEC",)] if may_block else [request]


def test_a_key_that_the_source_extends_survives_the_lag(target: Target) -> None:
    with servers.from_files("redis", {}, *AT_ONCE) as port, Connection(port) as source:
        with following(target, port) as importer:
            for name in ("extended", "lapsed"):
                source.call("SET", name, 1, "PX", 1500)
            importer.wait_until_acknowledged(source)
            freeze(importer.process)
            assert source.call("PERSIST", "extended").integer == 1
            wait_until("both to be hidden", lambda: not any(map(has_keys, target.masters())))
            importer.process.send_signal(signal.SIGCONT)
            importer.cut_over()
        assert target.contents() == {(0, b"extended"): (b"1", -1)}


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        (["ARSET odd 0 x"], "ARSET odd, which cannot be imported: Levee has no such command"),
        (["XADD s IDMP p 1 * f v"], "failed at XADD s"),
        (["SWAPDB 0 1"], "SWAPDB 0, which cannot be imported"),
        (["RPUSH a 1", "SORT a BY w* STORE b"], "reads keys of other slots"),
        (["SELECT 20", "SET a 1"], "DB index is out of range"),
        (["MULTI", "CLIENT KILL TYPE replica", "DEBUG CHANGE-REPL-ID", "EXEC"], "cannot resume"),
    ],
)
def test_what_cannot_be_imported_is_named(target: Target, lines: list[str], complaint: str) -> None:
    options = (*AT_ONCE, "--databases", "32", "--enable-debug-command", "yes")
    with (
        servers.from_files("redis", {}, *options) as port,
        Connection(port) as source,
        following(target, port) as importer,
    ):
        assert not any(source.call(*line.split()).is_error for line in lines)
        assert complaint in importer.failure()


def test_a_source_that_moves_slots_stops_the_import(target: Target) -> None:
    with (
        redis_cluster() as ports,
        Connection(ports[0]) as first,
        Connection(ports[1]) as second,
        following(target, ports[0]) as importer,
    ):
        first.call("CLUSTER", "SETSLOT", 7, "MIGRATING", second.call("CLUSTER", "MYID").text)
        assert "is moving slots" in importer.failure()


@pytest.mark.parametrize(
    ("dialect", "field_deadlines", "readers"),
    [
        ("redis", False, ["redis", "valkey"]),
        ("redis", True, ["redis"]),
        ("valkey", True, ["valkey"]),
    ],
)
def test_an_export_loads_in_the_peers(
    target: Target, tmp_path: Path, dialect: str, field_deadlines: bool, readers: list[str]
) -> None:
    with servers.from_files(dialect, {}, *AT_ONCE) as port, connect(port) as source:
        fill(source, field_deadlines=field_deadlines)
        record = target.run("import", "--from", f"{HOST}:{port}", "--replace", "--once")
        expected = contents(source)
    key_count = sum(isinstance(name, tuple) for name in expected)
    assert record["plan"]["keys"] == record["outcome"]["snapshot_keys"] == key_count
    outcome = target.run("export", tmp_path / "dump.rdb", "--for", dialect)["outcome"]
    assert outcome["only_for"] == (dialect if field_deadlines else None)
    for peer in readers:
        files = {"dump.rdb": (tmp_path / "dump.rdb").read_bytes()}
        with servers.from_files(peer, files) as port, connect(port) as reader:
            assert_same(contents(reader), expected)
