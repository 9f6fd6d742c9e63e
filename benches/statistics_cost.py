"""What the slow log and the histograms cost, in the server's CPU time for each request."""

from statistics import median

from . import load
from .load import GET, SET, Load
from .plan import Plan
from .servers import LEVEE, Server, start_server
from .table import Figure, Sample, Table

KEYS = 2_000_000
ROUNDS = 15
SETTINGS = {
    "off": ("latency-tracking", "no", "slowlog-log-slower-than", "-1"),
    "default": ("latency-tracking", "yes", "slowlog-log-slower-than", "10000"),
    "all timed": ("latency-tracking", "yes", "slowlog-log-slower-than", "900"),
}


def statistics(plan: Plan) -> None:
    """CPU time at pipeline 64 on the defaults, against no slow log and no histograms"""
    for mode in plan.modes if LEVEE in plan.servers else ():
        table = Table(f"statistics, {mode}", [LEVEE])
        with start_server(LEVEE, mode) as server:
            load.fill(server, load.strings(plan.scaled(KEYS)))
            for command in (GET, SET):
                if plan.wants(row := f"{command.split()[0]} pipeline 64"):
                    compare(row, Load((command,), plan.scaled(KEYS), 64), server, plan, table)


def cpu_seconds(server: Server) -> float:
    """The system's own count is in ticks, which are too coarse for this."""
    fields = dict(line.split(":") for line in server.call("INFO", "cpu").splitlines()[1:])
    return float(fields["used_cpu_user"]) + float(fields["used_cpu_sys"])


def compare(row: str, requests: Load, server: Server, plan: Plan, table: Table) -> None:
    """One process takes the settings in turn, so that nothing else differs."""

    def nanoseconds(settings: str) -> float:
        server.call("CONFIG", "SET", *SETTINGS[settings])
        before = cpu_seconds(server)
        result = load.run(server, requests, "--duration", plan.seconds / 2)
        return 1e9 * (cpu_seconds(server) - before) / result.requests

    times = plan.interleave(list(SETTINGS), nanoseconds, ROUNDS)
    each = Figure("ns", "lower", decimals=1)
    table.add(f"{row}, off", each, {LEVEE: [Sample(time) for time in times["off"]]})
    for settings, target in (("default", 3), ("all timed", None)):
        ratio = median(on / off for on, off in zip(times[settings], times["off"], strict=True))
        figure = Figure("% more", "lower", decimals=1, target_at_most=target)
        table.add(f"  {settings}", figure, {LEVEE: [Sample(100 * (ratio - 1))]})
