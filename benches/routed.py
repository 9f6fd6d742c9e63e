"""The shapes through the router, beside twemproxy for the commands that it has."""

import re
from contextlib import ExitStack
from itertools import groupby

from . import load, throughput
from .machine import raise_file_limit
from .plan import Plan
from .router import proxy_names
from .servers import LEVEE, start_proxy
from .shape_list import FAMILIES, Shape
from .shapes import Survey
from .workloads import MILLION

# The size of what a proxy does not forward is nothing to it.
MOST_ELEMENTS = 2 * MILLION
NOT_IN_TWEMPROXY = re.compile(r"(\w+_RO|BITOP|HEXPIRE|MULTI|RANDOMKEY|SCAN|X\w+)\b")


def routed(plan: Plan) -> None:
    """those shapes for each CPU-second of `levee router`, beside twemproxy"""
    raise_file_limit()
    names = proxy_names(plan)
    survey = Survey("router, beside twemproxy", names, plan)
    for family, members in FAMILIES.items():
        rows = [shape for shape in members if suits_router(shape) and plan.wants(shape.name)]
        for data, group in groupby(rows, lambda row: row.data.scaled(plan)):
            with ExitStack() as stack:
                proxies = {name: stack.enter_context(start_proxy(name)) for name in names}
                able = {name: it for name, it in proxies.items() if can_run(name, data.fill)}
                for proxy in able.values():
                    load.fill(proxy, data.filling())
                for row in group:
                    takers = {name: it for name, it in able.items() if can_run(name, row.command)}
                    results = throughput.take_turns(row.name, row.load(data), True, takers, plan)
                    survey.add(family, row, results)
    survey.conclude()


def suits_router(shape: Shape) -> bool:
    is_split = shape.command.startswith(("MGET", "MSET", "MULTI"))
    is_small = shape.data.keys * shape.data.elements <= MOST_ELEMENTS
    return is_small and not shape.over_tls and (is_split or not shape.spans_slots)


def can_run(name: str, command: str) -> bool:
    return name == LEVEE or not NOT_IN_TWEMPROXY.match(command)
