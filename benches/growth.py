"""Whole jobs at one size and at ten times that, to find a cost that grows faster than its job."""

import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

from .growth_jobs import JOBS
from .machine import HOST, BenchError
from .plan import Plan
from .servers import LEVEE, Mode, Server, start_server
from .table import Figure, Sample, Table

SIZE = 200_000
FACTOR = 10
# Sorting and cache misses take a job beyond ten. A quadratic one comes to a hundred.
MOST_GROWTH = 30
PATIENCE_SECONDS = 4
END = b"the end of the job"


def growth(plan: Plan) -> None:
    """the CPU time of a job on 200,000 elements, and how many times a tenth of it that is"""
    table, size = Table("growth", plan.servers), max(FACTOR, plan.scaled(SIZE))
    for line in JOBS.strip().splitlines():
        name, preparation, job = map(str.strip, line.split("|"))
        if plan.wants(name):
            times = plan.interleave(plan.servers, partial(measure, preparation, job, size), 1)
            samples = {n: [Sample(1e3 * big) for _, big in rounds] for n, rounds in times.items()}
            table.add(name, Figure("ms", "lower", decimals=1, target_ratio=1), samples)
            rises = [Sample(big / small) for small, big in times.get(LEVEE, [])]
            figure = Figure("times", "lower", target_at_most=MOST_GROWTH)
            table.add("  growth", figure, {LEVEE: rises} if rises else {})


def measure(preparation: str, job: str, size: int, name: str) -> tuple[float, float]:
    """A job that is given up counts as the time that it had taken."""

    def cpu_seconds(elements: int) -> float:
        with (
            start_server(name, Mode.STANDALONE) as server,
            socket.create_connection((HOST, server.port), PATIENCE_SECONDS) as client,
        ):
            if not converse(client, encode(preparation, elements)):
                raise BenchError(f"{name} was too slow to prepare for {job}")
            before = server.process.cpu_seconds()
            is_done = converse(client, encode(job, elements))
            spent = server.process.cpu_seconds() - before
            if is_done:
                check(server, job)
            return spent

    return cpu_seconds(size // FACTOR), cpu_seconds(size)


def check(server: Server, job: str) -> None:
    if server.info("stats", "total_error_replies"):
        raise BenchError(f"{server.name} refused {job}: {server.call('INFO', 'errorstats')}")


def converse(client: socket.socket, requests: bytes) -> bool:
    """Returns whether all the replies came in time."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.sendall, requests + array([b"PING", END]))
        tail, deadline = b"", time.monotonic() + PATIENCE_SECONDS
        with suppress(TimeoutError):
            while END not in tail and time.monotonic() < deadline:
                if not (piece := client.recv(1 << 20)):
                    raise BenchError("a server closed its connection in the middle of a job")
                tail = tail[-len(END) :] + piece[-2 * len(END) :]
        if END not in tail:
            client.shutdown(socket.SHUT_RDWR)
        return END in tail


@cache
def encode(commands: str, size: int) -> bytes:
    shuffled = random.Random(1).sample(range(1, size + 1), size)

    def each(text: str) -> list[str]:
        return [text.replace("#", str(n)).replace("@", str(i)) for i, n in enumerate(shuffled, 1)]

    requests = []
    for template in commands.format(n=size, more=size + 1, half=size // 2).split(";"):
        command = re.sub(r"\[(.*?)\]", lambda part: " ".join(each(part[1])), template)
        for line in each(command) if "#" in command or "@" in command else [command]:
            requests.append(array([word.replace(b"~", b" ") for word in line.encode().split()]))
    return b"".join(requests)


def array(words: list[bytes]) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(it), it) for it in words)
