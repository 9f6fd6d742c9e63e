"""Celery, with a worker process, and the server as both broker and result backend."""

import gc
from collections.abc import Iterator

import pytest
from celery import chain, chord

from harness.deployment import Deployment, worker
from harness.servers import PATIENCE_SECONDS
from workers.celery_app import add, app, refuse, total


@pytest.fixture(scope="module", autouse=True)
def running(deployed: Deployment) -> Iterator[None]:
    """Through the router alone, as Celery reads its settings once in a process."""
    url = deployed.url("router")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CELERY_BROKER_URL", f"{url}/1")
        patch.setenv("CELERY_RESULT_BACKEND", f"{url}/1")
        with worker("celery", "--app", "workers.celery_app", "worker", "--concurrency", "2"):
            yield
    # A result unsubscribes when it is collected, which must be before the server stops.
    gc.collect()
    app.close()


def test_results_and_failures() -> None:
    results = [add.delay(number, 1) for number in range(20)]

    assert [result.get(PATIENCE_SECONDS) for result in results] == list(range(1, 21))
    with pytest.raises(ValueError, match="out of stock"):
        refuse.delay("out of stock").get(PATIENCE_SECONDS)


def test_workflows() -> None:
    assert chain(add.s(1, 2), add.s(3), add.s(4))().get(PATIENCE_SECONDS) == 10
    assert chord(add.s(n, n) for n in range(10))(total.s()).get(PATIENCE_SECONDS) == 90
    assert add.apply_async((2, 2), countdown=0.2, priority=5).get(PATIENCE_SECONDS) == 4


def test_remote_control() -> None:
    assert add.delay(0, 1).get(PATIENCE_SECONDS) == 1

    (answer,) = app.control.ping(timeout=PATIENCE_SECONDS, limit=1)

    assert list(answer.values()) == [{"ok": "pong"}]
