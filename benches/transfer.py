"""How fast data goes into and out of a cluster. The tool and all the nodes share both cores."""

import resource
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from . import load
from .clusters import start_cluster
from .machine import BOTH_CORES, HOST, BenchError, pinned
from .plan import Plan
from .servers import LEVEE, LEVEE_BIN, NO_PERSISTENCE, Mode, start_server
from .table import Figure, Sample, Table

KEYS = 2_000_000
RATE = Figure("thousand keys/s", "higher")
PROCESSOR = Figure("ns of the tool's CPU for each key", "lower")


def transfer(plan: Plan) -> None:
    """import from Redis, backup, restore and export, with three shards and a replica each"""
    table, keys = Table("moving data, default settings", [LEVEE]), plan.scaled(KEYS)
    eager = (*NO_PERSISTENCE, "--repl-diskless-sync-delay", "0")
    with (
        start_server("redis", Mode.STANDALONE, BOTH_CORES, eager) as source,
        start_cluster(3) as cluster,
        TemporaryDirectory(prefix="levee-bench-") as folder,
    ):
        load.fill(source, load.strings(keys))
        for verb, *words in (
            ("import", "--from", f"{HOST}:{source.port}", "--once"),
            ("backup", Path(folder, "backup")),
            ("restore", Path(folder, "backup"), "--replace"),
            ("export", Path(folder, "dump.rdb")),
        ):
            command = [LEVEE_BIN, verb, *words, "--yes", "--cluster", cluster.file]
            started, spent = time.monotonic(), children_cpu_seconds()
            done = subprocess.run(pinned(BOTH_CORES, command), capture_output=True, check=False)
            seconds, spent = time.monotonic() - started, children_cpu_seconds() - spent
            held = sum(shard["keys"] for shard in cluster.status()["shards"])
            if done.returncode != 0 or held != keys:
                raise BenchError(f"{verb} has left {held} of {keys} keys: {done.stderr.decode()}")
            if plan.wants(verb):
                table.add(verb, RATE, {LEVEE: [Sample(keys / seconds / 1000)]})
                table.add(verb, PROCESSOR, {LEVEE: [Sample(spent / keys * 1e9)]})


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
