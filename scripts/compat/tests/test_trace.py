"""A shop's page requests, replayed as cache-aside: each distinct key must miss exactly once.

The trace is web07 (Copyright headissue GmbH, Jens Wilke; CC BY 4.0), from the simulator
resources of https://github.com/ben-manes/caffeine: xz-compressed big-endian 32-bit keys.
"""

import lzma
import os
import struct
from collections import Counter
from pathlib import Path

import pytest
import redis

from harness.servers import Cluster
from harness.wire import HOST

TRACE = Path(os.environ["LEVEE_CASES"], "traces", "web07.trace.xz")


def without_repeats(pages: list[int]) -> list[list[int]]:
    """Runs that can share a round trip, as 100,000 of those take minutes on a busy machine."""
    batches = [[]]
    for page in pages:
        if page in batches[-1]:
            batches.append([])
        batches[-1].append(page)
    return batches


@pytest.mark.skipif(
    not TRACE.parent.parent.is_dir(),
    reason=f"the trace was NOT replayed: no folder {TRACE.parent.parent} (set LEVEE_CASES)",
)
@pytest.mark.parametrize("through", ["cluster-client", "router"])
def test_one_miss_for_each_distinct_key(cluster: Cluster, through: str) -> None:
    pages = [page for (page,) in struct.iter_unpack(">I", lzma.decompress(TRACE.read_bytes()))]
    assert (len(pages), len(set(pages))) == (76_118, 20_484)
    misses = Counter()

    if through == "router":
        cache = redis.Redis(HOST, cluster.router_port)
    else:
        cache = redis.RedisCluster(HOST, cluster.node_ports[0])
    with cache:
        for batch in without_repeats(pages):
            reads, fills = cache.pipeline(transaction=False), cache.pipeline(transaction=False)
            for page in batch:
                reads.get(f"{through}:{page}")
            for page, cached in zip(batch, reads.execute(), strict=True):
                html = b"<h1>%d</h1>" % page
                if cached is None:
                    misses[page] += 1
                    fills.set(f"{through}:{page}", html, ex=3600)
                else:
                    assert cached == html
            assert all(fills.execute())

    assert misses == Counter(set(pages))
