"""Resident memory for each key, on fresh servers. A new shape of data is one more row."""

import time
from dataclasses import dataclass, replace
from functools import partial

from . import load
from .load import SET, Load
from .machine import BenchError
from .plan import Plan
from .servers import Mode, start_server
from .table import Figure, Sample, Table

ROUNDS = 1
KEYS = 2_000_000
# Lets a peer finish a rehash, and free the old table, before it is weighed.
SETTLE_SECONDS = 1


@dataclass(frozen=True)
class Row:
    name: str
    data: Load
    at_most: float | None = None
    target: float | None = None
    beyond: tuple[str, float] | None = None
    """An earlier row, and how many more bytes a key this one may take."""


ROWS = (
    Row("strings", load.strings(KEYS), at_most=66),
    Row("strings with a TTL", load.strings(KEYS, f"{SET} EX 3600"), beyond=("strings", 8)),
    Row("ten times as many strings", load.strings(10 * KEYS), at_most=66),
)


@dataclass(frozen=True)
class BytesPerKey:
    growth: float
    total: float


def memory(plan: Plan) -> None:
    """resident bytes a key at 2M keys, without and with a TTL, and at 20M"""
    for mode in plan.modes:
        table = Table(f"memory, {mode}", plan.servers)
        growth: dict[str, dict[str, list[Sample]]] = {}
        for row in (row for row in ROWS if plan.wants(row.name)):
            data = replace(row.data, keys=plan.scaled(row.data.keys))
            results = plan.interleave(plan.servers, partial(weigh, mode, data), ROUNDS)
            growth[row.name] = {n: [Sample(r.growth) for r in rs] for n, rs in results.items()}
            per_key = Figure("bytes/key", "lower", decimals=1)
            with_target = replace(per_key, target_ratio=row.target, target_at_most=row.at_most)
            table.add(f"{row.name}: RSS growth", with_target, growth[row.name])
            total = {n: [Sample(r.total) for r in rs] for n, rs in results.items()}
            table.add("  whole process", per_key, total)
            if row.beyond and row.beyond[0] in growth:
                base, allowance = row.beyond
                extra = {
                    n: [Sample(a.value - b.value) for a, b in zip(s, growth[base][n], strict=True)]
                    for n, s in growth[row.name].items()
                }
                table.add(f"  beyond {base}", replace(per_key, target_at_most=allowance), extra)


def weigh(mode: Mode, data: Load, name: str) -> BytesPerKey:
    with start_server(name, mode) as server:
        empty = server.process.resident_bytes()
        load.fill(server, data)
        if (held := server.key_count()) != data.keys:
            raise BenchError(f"{name} holds {held} of {data.keys} keys")
        time.sleep(SETTLE_SECONDS)
        full = server.process.resident_bytes()
    return BytesPerKey((full - empty) / data.keys, full / data.keys)
