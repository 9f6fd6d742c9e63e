"""Loopback ports that no other test takes, in this process or in one that runs beside it."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import cycle, islice

from harness.wire import HOST

PEER_PORT_OFFSET = 10_000
# Above the pool of the Rust tests. With the offset added these stay below the ephemeral ports,
# which any connection may take.
POOL = range(16_000, 21_000)
BLOCK = 200


def free_ports(count: int) -> range:
    """Consecutive ports that are free, as are their peer ports."""
    _, turns = _own_block()
    run = range(0)
    for port in islice(turns, 2 * BLOCK):
        if _is_free(port) and _is_free(port + PEER_PORT_OFFSET):
            run = range(run.start if port == run.stop else port, port + 1)
            if len(run) == count:
                return run
    raise RuntimeError(f"found no {count} free ports in a row")


@cache
def _own_block() -> tuple[socket.socket, Iterator[int]]:
    """Owning a block's first UDP port keeps other processes out for as long as this one lives."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    for first in POOL[::BLOCK]:
        with suppress(OSError):
            claim.bind((HOST, first))
            return claim, cycle(range(first, first + BLOCK))
    raise RuntimeError(f"every block of ports in {POOL} is taken")


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((HOST, port))
        return True
    return False
