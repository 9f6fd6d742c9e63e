"""Throughput and memory for each data type. A new type is one more module in `types`."""

from contextlib import ExitStack
from functools import partial
from statistics import geometric_mean

from . import load, memory, throughput
from .plan import Plan
from .servers import Mode, start_server
from .table import Figure, Sample, Table
from .types import FAMILIES
from .workloads import PIPELINE, Mix, Weight

MEAN_TARGET = 2
FAMILY_TARGET = 1


def types(plan: Plan) -> None:
    """each data type, small and big: rows are named like 'lists small mix' or 'lists big memory'"""
    for mode in plan.modes:
        table = Table(f"types, {mode}", plan.servers)
        ratios: dict[str, list[float]] = {}
        for family, workloads in FAMILIES.items():
            for row in workloads:
                label = f"{family} {row.name} {'mix' if isinstance(row, Mix) else 'memory'}"
                if not plan.wants(label):
                    continue
                if isinstance(row, Weight):
                    weigh(label, row, mode, plan, table)
                elif ratio := race(label, row, mode, plan, table):
                    ratios.setdefault(family, []).append(ratio)
        means = {family: geometric_mean(own) for family, own in ratios.items()}
        for family, mean in means.items():
            table.add_ratio(f"{family}, throughput", mean, FAMILY_TARGET)
        if means:
            overall = geometric_mean(means.values())
            table.add_ratio("geometric mean of the families", overall, MEAN_TARGET)


def race(label: str, mix: Mix, mode: Mode, plan: Plan, table: Table) -> float | None:
    data = mix.data.scaled(plan)
    with ExitStack() as stack:
        servers = {name: stack.enter_context(start_server(name, mode)) for name in plan.servers}
        for server in servers.values():
            if mix.setup:
                server.call(*mix.setup)
            load.fill(server, data.filling())
        requests = data.load(mix.commands, PIPELINE)
        results = throughput.take_turns(label, requests, mix.may_miss, servers, plan)
    return table.add(label, *throughput.rates(results, mix.target))


def weigh(label: str, weight: Weight, mode: Mode, plan: Plan, table: Table) -> None:
    data = weight.data.scaled(plan)
    filling = data.filling()
    results = plan.interleave(plan.servers, partial(memory.weigh, mode, filling), memory.ROUNDS)
    overheads = {
        name: [Sample((r.growth - filling.key_size) / data.elements - weight.payload) for r in rs]
        for name, rs in results.items()
    }
    figure = Figure("extra bytes/element", "lower", decimals=1, target_ratio=weight.target)
    table.add(label, figure, overheads)
