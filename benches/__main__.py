"""The command line of scripts/bench.sh."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from .access import access
from .data_types import types
from .database import database
from .eviction import eviction
from .failover import failover
from .filters import filters
from .growth import growth
from .machine import LOAD_CORE, SERVER_CORE, BenchError
from .memory import memory
from .messaging import messaging
from .misses import misses
from .patterns import patterns
from .pauses import pauses
from .persistence import persistence
from .plan import Plan
from .plot import draw
from .replication import replication
from .resharding import resharding
from .routed import routed
from .router import router
from .servers import LEVEE, PEERS, TWEMPROXY, Mode
from .shapes import defaults, shapes
from .soak import soak
from .statistics_cost import statistics
from .tails import tails
from .throughput import strings
from .transfer import transfer

SUITES: dict[str, Callable[[Plan], None]] = {
    suite.__name__: suite
    for suite in (
        strings,
        types,
        shapes,
        defaults,
        routed,
        growth,
        messaging,
        patterns,
        memory,
        eviction,
        misses,
        filters,
        statistics,
        access,
        pauses,
        tails,
        persistence,
        replication,
        failover,
        transfer,
        database,
        router,
        resharding,
        soak,
    )
}
NAMES = [*PEERS, TWEMPROXY, LEVEE]

EXAMPLES = """
examples:
  scripts/bench.sh
  scripts/bench.sh strings --rows 'GET pipeline 64' --modes standalone --rounds 3
  scripts/bench.sh types --rows 'lists .* mix' --modes standalone
  scripts/bench.sh pauses --servers levee --rows expiry --scale 0.2
"""

LEGEND = f"""\
Servers run on core {SERVER_CORE} and the load on core {LOAD_CORE}. Figures are medians over rounds.
Beside a figure: the server's / the load's CPU use. A load near 100% may be what limits it.
The ratio says how many times better Levee is than the better peer."""


def parse_arguments() -> tuple[list[str], Plan, Path | None]:
    suites = "".join(f"  {name:<13}{suite.__doc__}\n" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench.sh",
        description="Measures Levee beside its peers, with persistence off outside its own suite.",
        epilog=f"suites:\n{suites}{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all but soak")
    add("--servers", nargs="+", choices=NAMES, default=NAMES, help="default: all")
    add("--modes", nargs="+", type=Mode, choices=list(Mode), default=list(Mode))
    add("--rows", default="", metavar="REGEX", help="only the rows whose names match")
    add("--rounds", type=int, help="default: 5 for throughput, 1 for memory and pauses")
    add("--seconds", type=float, default=1, help="of a round of throughput; default: 1")
    add("--scale", type=float, default=1, help="multiplies key counts, for a quick look")
    add("--minutes", type=float, default=30, help="of the soak; default: 30")
    add("--plot", type=Path, metavar="FILE", help="draw the ratios of shapes as SVG")
    args = parser.parse_args()
    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"no suite is named {unknown[0]}; choose from {', '.join(SUITES)}")
    if args.seconds < 0.1 or args.scale <= 0 or (args.rounds is not None and args.rounds < 1):
        parser.error("--rounds and --scale must be positive, and --seconds at least 0.1")
    if args.minutes <= 0:
        parser.error("--minutes must be positive")
    try:
        rows = re.compile(args.rows, re.IGNORECASE)
    except re.error as error:
        parser.error(f"--rows is not a regular expression: {error}")
    names = [name for name in NAMES if name in args.servers]
    plan = Plan(names, args.modes, rows, args.rounds, args.seconds, args.scale, args.minutes)
    return args.suites or [name for name in SUITES if name != "soak"], plan, args.plot


def main() -> None:
    suites, plan, plot_file = parse_arguments()
    if SERVER_CORE == LOAD_CORE:
        sys.exit("error: the servers and the load need a core each, and there is only one")
    os.sched_setaffinity(0, {LOAD_CORE})
    # Unwinding stops the servers and removes their folders.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(LEGEND)
    if plan.scale != 1:
        print(f"Key counts are scaled by {plan.scale:g}; the targets are meant for full size.")
    try:
        for suite in suites:
            SUITES[suite](plan)
        if plot_file:
            plot_file.write_text(draw(plan.dots))
    except BenchError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


main()
