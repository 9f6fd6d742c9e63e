"""RQ, with a worker process that forks for each job."""

from collections.abc import Iterator
from datetime import timedelta

import pytest
from redis import Redis
from rq import Queue, Retry, Worker
from rq.job import Job, JobStatus

from harness.deployment import Deployment, wait_until, worker
from harness.servers import PATIENCE_SECONDS
from workers import jobs


@pytest.fixture(scope="module", params=["node", "router"])
def queue(deployed: Deployment, request: pytest.FixtureRequest) -> Iterator[Queue]:
    url = f"{deployed.url(request.param)}/1"
    with (
        Redis.from_url(url) as client,
        worker("rq.cli", "worker", "--with-scheduler", "--url", url),
    ):
        yield Queue(connection=client)


def outcome(job: Job) -> object:
    wait_until("the job to end", lambda: job.get_status() in (JobStatus.FINISHED, JobStatus.FAILED))
    return job.return_value(refresh=True)


def test_results_and_dependencies(queue: Queue) -> None:
    batch = queue.enqueue_many([Queue.prepare_data(jobs.add, (n, 1)) for n in range(5)])
    last = queue.enqueue(jobs.total, [1, 2, 3], depends_on=batch)

    assert last.latest_result(timeout=PATIENCE_SECONDS).return_value == 6
    assert [job.return_value() for job in batch] == [1, 2, 3, 4, 5]
    assert {job.id for job in batch} <= set(queue.finished_job_registry.get_job_ids())
    assert [found.queue_names() for found in Worker.all(queue=queue)] == [["default"]]


def test_failures_and_retries(queue: Queue) -> None:
    failing = queue.enqueue(jobs.refuse, "out of stock")
    retried = queue.enqueue(jobs.succeed_on_attempt, 3, retry=Retry(max=2))

    assert (outcome(failing), outcome(retried)) == (None, 3)
    assert "ValueError: out of stock" in failing.latest_result().exc_string
    assert queue.failed_job_registry.get_job_ids() == [failing.id]


def test_scheduling(queue: Queue) -> None:
    distant = queue.enqueue_in(timedelta(hours=1), jobs.add, 1, 1)
    soon = queue.enqueue_in(timedelta(milliseconds=200), jobs.add, 2, 2)

    assert outcome(soon) == 4
    assert queue.scheduled_job_registry.get_job_ids() == [distant.id]
