"""MULTI, EXEC, DISCARD and WATCH."""

from itertools import groupby

from harness.checks import Mismatch, Pair, exact
from harness.grammar import Family, Rule, Via, maybe, mostly, one_of, options, several, step
from harness.terms import integer, key, word
from harness.wire import Command, command

# Parts one command from the next, so that a whole transaction is one step among other families'.
THEN = b";"


def whole_transaction(pair: Pair, request: Command) -> Mismatch | None:
    parts = [tuple(words) for is_gap, words in groupby(request, THEN.__eq__) if not is_gap]
    # A request that was cut short must not leave the transaction open.
    replies = pair.pipeline([*parts, command("DISCARD")])
    return next(filter(None, (exact.judge(*both) for both in replies)), None)


usual = one_of(
    ("SET", key, word),
    ("GET", key),
    ("INCRBY", key, integer),
    ("APPEND", key, word),
    ("DEL", several(key)),
    ("EXISTS", key),
    ("MSET", several(key, word)),
    ("MGET", several(key)),
    ("PING",),
    ("WAIT", 1, 0),
)
unusual = one_of(("MULTI",), ("WATCH", key), ("UNWATCH",), ("GET",), ("NOSUCHCOMMAND", word))
queued = (THEN, mostly(usual, usual, unusual))
ending = (THEN, mostly("EXEC", "DISCARD", ("EXEC", word)))

FAMILY = Family(
    rules=[
        Rule("MULTI", maybe(queued), options(queued), ending, check=whole_transaction, split=True),
        Rule("WATCH", several(key), weight=0.5, via=Via.STANDALONE, split=True),
        Rule("UNWATCH", weight=0.1),
        Rule("EXEC", weight=0.1),
        Rule("DISCARD", weight=0.1),
    ],
    scripts=[
        [step("WATCH", "a"), *change, step("MULTI"), step("PING"), step("EXEC")]
        for change in (
            [step("FLUSHALL")],
            [step("SET", "a", 1), step("UNWATCH"), step("WATCH", "a"), step("FLUSHDB")],
            [step("SELECT", 1), step("SET", "a", 1)],
            [step("SELECT", 1), step("SET", "a", 1), step("SWAPDB", 0, 1)],
            [step("SET", "a", 1), step("RESET")],
        )
    ]
    + [
        [step("MULTI"), step("SET", "a", 1), step("RESET"), step("EXEC"), step("GET", "a")],
        [step("MULTI"), step("SELECT", 1), step("SET", "a", 1), step("EXEC"), step("GET", "a")],
        [step("MULTI"), step("SHUTDOWN"), step("EXEC")],
    ],
)
