"""The workloads that miss ratios are measured on, each a series of key numbers.

Recorded ones are the `traces/*.trace.xz` in `LEVEE_CASES`: big-endian 32-bit keys.
"""

import lzma
import os
import random
import struct
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

REQUESTS = 500_000
POPULAR = 100_000

Trace = Sequence[int]


def zipf(exponent: float) -> Trace:
    weights = list(accumulate(rank**-exponent for rank in range(1, POPULAR + 1)))
    return random.Random(1).choices(range(POPULAR), cum_weights=weights, k=REQUESTS)


def with_scans() -> Trace:
    """A quarter of the requests read rows that are never read again."""
    return [POPULAR + at if at % 60_000 > 45_000 else key for at, key in enumerate(zipf(0.9))]


def changing() -> Trace:
    """Other keys become popular, four times."""
    return [key + at // 100_000 * POPULAR for at, key in enumerate(zipf(0.9))]


def recorded(file: Path) -> Trace:
    with lzma.open(file) as data:
        return [key for (key,) in struct.iter_unpack(">I", data.read(4 * 2 * REQUESTS))]


def workloads() -> dict[str, Callable[[], Trace]]:
    files = sorted(Path(os.environ["LEVEE_CASES"], "traces").glob("*.trace.xz"))
    return {
        **{file.name.partition(".")[0]: partial(recorded, file) for file in files},
        "zipf 0.99": partial(zipf, 0.99),
        "scans": with_scans,
        "changing": changing,
    }


def exact_lru_misses(trace: Trace, capacity: int) -> int:
    cache: OrderedDict[int, None] = OrderedDict()
    misses = 0
    for key in trace:
        if key in cache:
            cache.move_to_end(key)
            continue
        misses += 1
        cache[key] = None
        if len(cache) > capacity:
            cache.popitem(last=False)
    return misses
