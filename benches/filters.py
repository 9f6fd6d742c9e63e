"""Lookups in filters, beside Levee's own GET. Neither peer has filters."""

from functools import partial
from statistics import median

from . import load
from .load import GET, Load
from .plan import Plan
from .servers import LEVEE, Server, start_server
from .table import Table
from .throughput import KEYS, rates

ROWS = {
    "BF.EXISTS, all present": "BF.EXISTS bloom {key}",
    "BF.EXISTS, all absent": "BF.EXISTS bloom {key}-",
    "BF.EXISTS in 150 MB, all present": "BF.EXISTS large {key}",
    "CF.EXISTS, all present": "CF.EXISTS cuckoo {key}",
}
SHARE_OF_GET = 0.75
ROUNDS = 3


def filters(plan: Plan) -> None:
    """BF.EXISTS and CF.EXISTS over 2M items, beside GET over 2M keys"""
    if LEVEE not in plan.servers:
        return
    keys = plan.scaled(KEYS)
    commands = {"GET": GET} | {row: it for row, it in ROWS.items() if plan.wants(row)}
    for mode in plan.modes:
        table = Table(f"filters, {mode}", [LEVEE])
        with start_server(LEVEE, mode) as server:
            fill(server, keys)
            for pipeline in (1, 16, 64):
                loads = {row: Load((it,), keys, pipeline) for row, it in commands.items()}
                results = plan.interleave(list(loads), partial(run, server, loads, plan), ROUNDS)
                medians = {}
                for row, rounds in results.items():
                    table.add(f"{row}, pipeline {pipeline}", *rates({LEVEE: rounds}, None))
                    medians[row] = median(result.per_second for result in rounds)
                    if row != "GET":
                        table.add_ratio(
                            "  against GET", medians[row] / medians["GET"], SHARE_OF_GET
                        )


def fill(server: Server, keys: int) -> None:
    server.call("BF.RESERVE", "bloom", "0.01", str(keys))
    server.call("BF.RESERVE", "large", "0.01", "100000000")
    server.call("CF.RESERVE", "cuckoo", str(2 * keys))
    load.fill(server, load.strings(keys))
    for command in ("BF.ADD bloom {key}", "BF.ADD large {key}", "CF.ADD cuckoo {key}"):
        load.fill(server, load.strings(keys, command))


def run(server: Server, loads: dict[str, Load], plan: Plan, row: str) -> load.Result:
    return load.run(server, loads[row], "--duration", plan.seconds)
