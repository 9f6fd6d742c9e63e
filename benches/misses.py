"""Miss ratios at equal maxmemory. They do not depend on a quiet machine.

A replay is much faster than the traffic that it stands for, and the peers' LRU tells only seconds
apart. So each peer is also credited with an exact LRU of as many keys as it held.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from . import load, traces
from .plan import Plan
from .servers import LEVEE, NO_PERSISTENCE, Mode, Server, start_server
from .table import Figure, Sample, Table

VALUE_SIZE = 500
# What part of a workload's values the limit is, beyond a megabyte for the peers' own needs.
SHARES = (0.05, 0.2)
BASE_BYTES = 1 << 20
PEER_POLICIES = ("allkeys-lru", "allkeys-lfu")
FEWER_BY = 0.15


@dataclass(frozen=True)
class Replay:
    misses: int
    keys_held: int


def misses(plan: Plan) -> None:
    """cache-aside misses under allkeys-auto, and under each peer's best policy"""
    table = Table("misses, standalone", plan.servers)
    percent = Figure("%", "lower", decimals=2)
    with_target = Figure("%", "lower", decimals=2, target_ratio=round(1 / (1 - FEWER_BY), 3))
    for name, make in traces.workloads().items():
        if not plan.wants(name):
            continue
        trace = make()
        with TemporaryDirectory(prefix="levee-bench-") as folder:
            file = Path(folder, "keys.trace")
            file.write_bytes(struct.pack(f">{len(trace)}I", *trace))
            for share in SHARES:
                limit = BASE_BYTES + round(share * len(set(trace)) * VALUE_SIZE)
                best, exact = {}, {}
                for server in plan.servers:
                    policies = ("allkeys-auto",) if server == LEVEE else PEER_POLICIES
                    replays = [replay(server, policy, limit, file) for policy in policies]
                    lru = traces.exact_lru_misses(trace, replays[0].keys_held)
                    counts = [it.misses for it in replays] + ([] if server == LEVEE else [lru])
                    best[server] = [Sample(100 * min(counts) / len(trace))]
                    exact[server] = [Sample(100 * lru / len(trace))]
                table.add(f"{name} in {limit / 1e6:.1f} MB", with_target, best)
                table.add("  exact LRU of as many keys", percent, exact)


def replay(name: str, policy: str, limit: int, trace: Path) -> Replay:
    with start_server(name, Mode.STANDALONE, flags=NO_PERSISTENCE) as server:
        set_limit(server, limit, policy)
        flags = ("--cache-aside", "--trace", trace, "--value-size", VALUE_SIZE)
        result = load.run_with(server, *flags, "--connections", 1, "--pipeline", 32)
        return Replay(result.misses, server.key_count())


def set_limit(server: Server, limit: int, policy: str) -> None:
    server.call("CONFIG", "SET", "maxmemory", str(limit), "maxmemory-policy", policy)
