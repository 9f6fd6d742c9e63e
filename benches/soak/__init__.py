"""A long run of mixed load, passing connections and faults, which must lose and leak nothing."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from statistics import median
from threading import Event

from ..machine import BenchError
from ..plan import Plan
from ..servers import Server
from .clients import Announcer, Banker, Cache, Client, Courier, Passerby, ViolationError, Writer
from .faults import FAULTS, Site, start_site
from .wire import Connection

STEPS_PER_SECOND = {Writer: 100, Banker: 30, Courier: 30, Announcer: 30, Cache: 20}
VISITS_PER_SECOND = 50
CALM_SECONDS = 8
# How far a figure may rise from the second quarter of the run to the last: so much, and a tenth.
SLACK = {"MB resident": 4, "descriptors": 5}

History = dict[tuple[str, str], list[float]]


def soak(plan: Plan) -> None:
    """mixed load and faults for --minutes, with no write lost and no leak; only when named"""
    with start_site() as site, ThreadPoolExecutor(32) as threads:
        paces, stop = clients_of(site), Event()
        history: History = {(role, unit): [] for role in site.steady() for unit in SLACK}
        running = [threads.submit(drive, client, rate, stop) for client, rate in paces]
        running.append(threads.submit(sample, site.steady(), history, stop))
        try:
            faults = strike(site, plan.minutes, running)
            stop.set()
            for task in running:
                task.result()
            for client, _ in paces:
                client.audit()
        except (ViolationError, OSError) as error:
            raise BenchError(f"the soak has failed: {error}") from error
        finally:
            stop.set()
    counts = sum((client.tally for client, _ in paces), faults)
    print(f"\nsoak, {plan.minutes:g} minutes: no acknowledged write was lost")
    for name, number in counts.items():
        print(f"  {name:<24}{number:>10}")
    judge(history)


def clients_of(site: Site) -> list[tuple[Client, int]]:
    paces: list[tuple[Client, int]] = []
    for router, is_frail in ((site.steady_router, False), (site.frail_router, True)):
        for kind, rate in STEPS_PER_SECOND.items():
            name = f"{kind.__name__.lower()}-{int(is_frail)}"
            paces.append((kind(name, Connection(router.port), is_frail), rate))
    ports = [site.steady_router.port, site.frail_router.port] * 3
    ports += [port for _, port in site.cluster.addresses]
    passerby = Passerby("passerby", Connection(ports[0]), True, ports=ports)
    return [*paces, (passerby, VISITS_PER_SECOND)]


def drive(client: Client, rate: int, stop: Event) -> None:
    """A client that has been held up does not make up for it."""
    due = time.monotonic()
    while not stop.wait(max(0, due - time.monotonic())):
        due = time.monotonic() + 1 / rate
        client.step()


def sample(servers: dict[str, Server], history: History, stop: Event) -> None:
    while not stop.wait(1):
        for role, server in servers.items():
            server.process.check_running()
            descriptors = list(Path(f"/proc/{server.process.child.pid}/fd").iterdir())
            history[role, "descriptors"].append(len(descriptors))
            history[role, "MB resident"].append(server.process.resident_bytes() / 2**20)


def strike(site: Site, minutes: float, running: Sequence[Future[None]]) -> Counter[str]:
    """One fault at a time, until the time is up or a client has stopped."""
    start, done = time.monotonic(), Counter[str]()
    for fault in cycle(FAULTS):
        time.sleep(CALM_SECONDS)
        if time.monotonic() - start > minutes * 60 or any(task.done() for task in running):
            break
        print(f"{time.monotonic() - start:6.0f} s  {fault.__name__}", flush=True)
        fault(site)
        for server in (*site.cluster.members.values(), site.frail_router):
            server.process.check_running()
        site.cluster.wait_until_healthy()
        done[fault.__name__] += 1
    return done


def judge(history: History) -> None:
    """The first quarter is left out, in which keys, buffers and backlogs fill."""
    print(f"\n{'processes that stayed up':<28}{'2nd quarter':>12}{'4th quarter':>12}{'peak':>8}")
    risen = []
    for (role, unit), figures in history.items():
        quarter = len(figures) // 4
        early, late = median(figures[quarter : 2 * quarter]), median(figures[-quarter:])
        print(f"  {f'{role}, {unit}':<26}{early:>12.1f}{late:>12.1f}{max(figures):>8.1f}")
        if late > early * 1.1 + SLACK[unit]:
            risen.append(f"the {role}'s {unit}")
    if risen:
        raise BenchError(f"the soak has failed: not flat: {', '.join(risen)}")
