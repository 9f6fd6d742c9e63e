"""Checks for replies that depend on the clock."""

import time

from harness.checks import Compare, Dialogue, Mismatch, Pair, exact
from harness.terms import INSTANTS_MS, KEYS
from harness.wire import Command, Reply, command


def then_expired(pair: Pair, request: Command) -> Mismatch | None:
    """For a time to live of 1 ms: lets it pass, so the next commands meet an expired key."""
    mismatch = exact.judge(*pair.call(request))
    time.sleep(0.003)
    return mismatch


def once_reaped(compare: Compare = exact) -> Dialogue:
    """For replies that count an expired key until something looks at it."""

    def check(pair: Pair, request: Command) -> Mismatch | None:
        return compare.judge(*pair.pipeline([*(command("TYPE", k) for k in KEYS), request])[-1])

    return check


def deadline(unit_ms: int) -> Dialogue:
    """Exact for a deadline that was given as an instant."""
    given = {(instant + unit_ms // 2) // unit_ms for instant in INSTANTS_MS}

    def check(pair: Pair, request: Command) -> Mismatch | None:
        expected, actual = pair.call(request)
        compare = exact if expected.integer in given else _within_skew(pair, unit_ms)
        return compare.judge(expected, actual)

    return check


def time_left(unit_ms: int) -> Dialogue:
    def check(pair: Pair, request: Command) -> Mismatch | None:
        replies = pair.call(request)
        return _within_skew(pair, unit_ms).judge(*replies)

    return check


def _within_skew(pair: Pair, unit_ms: int) -> Compare:
    """Times that differ by the clock alone: once when they were set, and once when read."""
    slack = -(-2 * pair.skew_ms // unit_ms)

    def agree(expected: Reply, actual: Reply) -> bool:
        if expected.integer is None or actual.integer is None:
            return False
        no_sentinel = min(expected.integer, actual.integer) >= 0
        return no_sentinel and abs(expected.integer - actual.integer) <= slack

    return Compare(agree)
