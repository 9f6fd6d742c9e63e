"""Plain functions, which RQ's worker imports by name and Celery's registers as tasks."""

from rq import get_current_job


def add(left: int, right: int) -> int:
    return left + right


def total(numbers: list[int]) -> int:
    return sum(numbers)


def refuse(reason: str) -> None:
    raise ValueError(reason)


def succeed_on_attempt(wanted: int) -> int:
    job = get_current_job()
    assert job is not None
    attempt = job.connection.incr(f"attempts:{job.id}")
    if attempt != wanted:
        refuse(f"attempt {attempt}")
    return wanted
