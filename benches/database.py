"""How fast a file warms a node, and how soon a commit invalidates. All share both cores."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

from harness.mariadb import BINLOG, Session, mariadb
from harness.wire import Connection, command, encode

from .clusters import start_cluster
from .machine import BOTH_CORES, HOST, BenchError, pinned, spawn, wait_until
from .plan import Plan
from .servers import LEVEE, LEVEE_BIN, REDIS_CLI, Mode, start_server
from .table import Figure, Sample, Table

ROWS = 1_000_000
CHANGES_PER_SECOND = 5000
WRITERS = 4
PROBE_PAUSE = 0.005

TIME = Figure("s", "lower", decimals=2, target_ratio=1)
PROCESSOR = Figure("ns of CPU for each row, both sides", "lower")
MEMORY = Figure("MB resident in the tool", "lower")

MAPPING = """
[[table]]
name = "products"
keys = ["product:{id}"]
ttl = 3600
types = { id = "int", price = "decimal(10,2)", stock = "int" }
"""
# A transaction for each row, on a schedule, with no client to take the cores.
WRITER = """
CREATE PROCEDURE work(first INT, total INT, rate INT) BEGIN
    DECLARE began DOUBLE DEFAULT UNIX_TIMESTAMP(SYSDATE(6));
    FOR n IN 1..total DO
        UPDATE products SET stock = stock + 1 WHERE id = first + n % 1000;
        DO SLEEP(GREATEST(0, began + n / rate - UNIX_TIMESTAMP(SYSDATE(6))));
    END FOR;
END
"""


def database(plan: Plan) -> None:
    """levee warm beside redis-cli --pipe into Valkey, and levee sync from commit to invalidation"""
    with TemporaryDirectory(prefix="levee-bench-") as name:
        folder = Path(name)
        (folder / "mapping.toml").write_text(MAPPING)
        if formats := [it for it in ("csv", "jsonl") if plan.wants(f"warm {it}")]:
            warming(plan, folder, formats)
        if plan.wants("commit to invalidation"):
            invalidation(plan, folder)


def write_rows(folder: Path, rows: int) -> None:
    with ExitStack() as files:
        csv, lines, resp = (
            files.enter_context((folder / f"rows.{it}").open("wb"))
            for it in ("csv", "jsonl", "resp")
        )
        csv.write(b"id,name,price,stock\n")
        for key in range(rows):
            name, price, stock = f"Teapot number {key}", f"{key % 500}.{key % 100:02}", key % 90
            value = f'{{"id":{key},"name":{json.dumps(name)},"price":{price},"stock":{stock}}}'
            csv.write(f"{key},{name},{price},{stock}\n".encode())
            lines.write(f"{value}\n".encode())
            resp.write(encode(command("SET", f"product:{key}", value, "EX", 3600 - key % 360)))


def peak_megabytes(tool: subprocess.Popen[bytes]) -> float:
    """Waits for it. What the kernel reports at its end would count this process, which forked."""
    peak = 0
    while tool.poll() is None:
        _, found, rest = Path(f"/proc/{tool.pid}/status").read_text().partition("VmHWM:")
        peak = int(rest.split()[0]) if found else peak
        time.sleep(0.005)
    return peak / 1024


def warming(plan: Plan, folder: Path, formats: list[str]) -> None:
    rows, names = plan.scaled(ROWS), [it for it in plan.servers if it != "redis"]
    write_rows(folder, rows)

    def measure(ending: str, name: str) -> tuple[float, float, float]:
        with (
            start_server(name, Mode.STANDALONE, BOTH_CORES) as server,
            (folder / "rows.resp").open("rb") as encoded,
        ):
            server.wait_until_serving()
            words: list[object] = [REDIS_CLI, "-h", HOST, "-p", server.port, "--pipe"]
            if name == LEVEE:
                words = [LEVEE_BIN, "warm", "mapping.toml", "--file", f"rows.{ending}"]
                words += ["--seed", f"{HOST}:{server.port}"]

            def processor() -> float:
                return sum(os.times()[2:4]) + server.process.cpu_seconds()

            began, spent = time.monotonic(), processor()
            with subprocess.Popen(
                pinned(BOTH_CORES, words), cwd=folder, stdin=encoded, stdout=subprocess.DEVNULL
            ) as tool:
                peak = peak_megabytes(tool)
            seconds, spent = time.monotonic() - began, processor() - spent
            if tool.returncode != 0 or server.key_count() != rows:
                raise BenchError(f"{name} holds {server.key_count()} of {rows} keys")
            return seconds, spent / rows * 1e9, peak

    table = Table(f"{rows} rows into one node", names)
    for ending in formats:
        results = plan.interleave(names, partial(measure, ending), 3)
        for index, figure in enumerate((TIME, PROCESSOR, MEMORY)):
            samples = {name: [Sample(it[index]) for it in results[name]] for name in names}
            table.add(f"warm {ending}", figure, samples)


def invalidation(plan: Plan, folder: Path) -> None:
    """From just before a COMMIT is sent, until a tracking client of the master is told."""
    seconds = 10 * plan.seconds
    # The database's disk is not what is measured.
    options = (*BINLOG, "--innodb-flush-log-at-trx-commit=2")
    with ExitStack() as running:
        os.sched_setaffinity(0, map(int, BOTH_CORES.split(",")))
        running.callback(os.sched_setaffinity, 0, {min(os.sched_getaffinity(0))})
        source = running.enter_context(mariadb(options))
        master = running.enter_context(start_cluster(1)).members[0]
        Session(source.port)("CREATE DATABASE shop")
        sql = Session(source.port, "shop")
        sql("CREATE TABLE products (id INT PRIMARY KEY, name TEXT, price DECIMAL(10,2), stock INT)")
        sql(f"INSERT INTO products SELECT seq, 'Teapot', 9.5, 0 FROM seq_0_to_{WRITERS * 1000}")
        sql(WRITER)
        words: list[object] = [LEVEE_BIN, "sync", "mapping.toml", "--seed", f"{HOST}:{master.port}"]
        words += ["--database", f"mysql://root@{HOST}:{source.port}/shop"]
        sync = running.enter_context(spawn(BOTH_CORES, words, folder))
        wait_until("sync to start", lambda: master.call("KEYS", "levee:sync:*:position") != "")
        client = running.enter_context(Connection(master.port))
        client.pipeline([command("HELLO", 3), command("CLIENT", "TRACKING", "ON", "NOLOOP")])
        client.pipeline([command("SET", f"product:{n}", "row") for n in range(WRITERS * 1000 + 1)])

        pool, rate = running.enter_context(ThreadPoolExecutor()), CHANGES_PER_SECOND // WRITERS
        began, spent, delays = time.monotonic(), sync.cpu_seconds(), []
        calls = (
            f"CALL work({1 + n * 1000}, {int(rate * seconds)}, {rate})" for n in range(WRITERS)
        )
        writers = [pool.submit(Session(source.port, "shop"), call) for call in calls]
        while not all(writer.done() for writer in writers):
            client.pipeline([command("SET", "product:0", "row"), command("GET", "product:0")])
            sql.script("BEGIN; UPDATE products SET stock = stock + 1 WHERE id = 0")
            committing = time.monotonic()
            sql("COMMIT")
            if b"invalidate" not in client.receive().raw:
                raise BenchError(f"no invalidation came:\n{sync.log.read_text()}")
            delays.append((time.monotonic() - committing) * 1000)
            time.sleep(PROBE_PAUSE)
        for writer in writers:
            writer.result()
        seconds, spent = time.monotonic() - began, sync.cpu_seconds() - spent
        changes = int(sql("SELECT SUM(stock) FROM products")[0][0])

    table, cuts = (
        Table("MariaDB, sync, and a shard with a replica", [LEVEE]),
        quantiles(delays, n=100),
    )
    for label, figure, value in (
        ("row changes", Figure("a second", "higher"), changes / seconds),
        ("commit to invalidation, median", Figure("ms", "lower", 1), cuts[49]),
        ("commit to invalidation, p99", Figure("ms", "lower", 1, target_at_most=20), cuts[98]),
        ("sync", Figure("µs of CPU for each change", "lower"), spent / changes * 1e6),
    ):
        table.add(label, figure, {LEVEE: [Sample(value)]})
