"""What a proxy's CPU buys. The node shares the load's core, so the proxy may not be saturated."""

from contextlib import ExitStack
from dataclasses import replace

from . import load, throughput
from .load import GET, SET, Load
from .plan import Plan
from .servers import LEVEE, NUTCRACKER, TWEMPROXY, start_proxy
from .table import Figure, Sample, Table
from .throughput import Row

KEYS = 100_000
DATA = load.strings(KEYS)
ROWS = (
    Row("GET pipeline 1", DATA, Load((GET,), KEYS, 1)),
    Row("GET pipeline 16", DATA, Load((GET,), KEYS, 16)),
    Row("SET pipeline 16", DATA, Load((SET,), KEYS, 16)),
    Row("GET pipeline 64", DATA, Load((GET,), KEYS, 64)),
)


def router(plan: Plan) -> None:
    """requests for each CPU-second of `levee router`, beside twemproxy"""
    names = [name for name in plan.names if name in (TWEMPROXY, LEVEE)]
    if TWEMPROXY in names and NUTCRACKER is None:
        print("\nSkipping twemproxy: its program, nutcracker, is not installed.")
        names.remove(TWEMPROXY)
    if not names:
        return
    table = Table("router", names)
    with ExitStack() as stack:
        proxies = {name: stack.enter_context(start_proxy(name)) for name in names}
        for row in (row for row in ROWS if plan.wants(row.name)):
            for proxy in proxies.values():
                load.fill(proxy, replace(row.data, keys=plan.scaled(row.data.keys)))
            samples = {
                name: [Sample(r.requests / r.server_cpu_seconds / 1e6, r.cpu_use) for r in results]
                for name, results in throughput.measure(row, proxies, plan).items()
            }
            figure = Figure("M/CPU-second", "higher", decimals=3, target_ratio=row.target)
            table.add(row.name, figure, samples)
