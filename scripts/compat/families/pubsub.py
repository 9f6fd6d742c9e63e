"""Pub/sub, keyspace notifications and tracking, as one connection sees them.

These commands answer with any number of replies, so each check reads up to the answer to a PING.
"""

from collections.abc import Callable

from harness.checks import Check, Dialogue, Mismatch, Pair, exact, help_text
from harness.grammar import (
    Family,
    Rule,
    Step,
    Term,
    maybe,
    mostly,
    one_of,
    options,
    several,
    step,
)
from harness.terms import key, not_an_integer, pattern, value
from harness.wire import CLOSED, SILENCE, Command, Connection, Reply, command, encode

END = b"end of the exchange"
Normalise = Callable[[list[Reply]], list[bytes]]


def in_order(replies: list[Reply]) -> list[bytes]:
    return [reply.raw for reply in replies]


def in_any_order(replies: list[Reply]) -> list[bytes]:
    return sorted(item.raw for reply in replies for item in reply.items or [reply])


def exchange(connection: Connection, requests: list[Command]) -> list[Reply]:
    """Everything that the requests bring, each sent once the one before has had all its effects."""
    replies = []
    for request in requests:
        connection.send(encode(request) + encode(command("PING", END)))
        while END not in (reply := connection.receive()).raw:
            replies.append(reply)
            if reply in (CLOSED, SILENCE):
                return replies
    return replies


def between(before: list[str], after: list[str], normalise: Normalise = in_order) -> Dialogue:
    """Sends the command among fixed others, which leave the connection as they found it."""

    def check(pair: Pair, request: Command) -> Mismatch | None:
        first, last = ([command(*line.split()) for line in lines] for lines in (before, after))

        def heard_by(connection: Connection) -> Reply:
            return Reply(b"".join(normalise(exchange(connection, [*first, request, *last]))))

        return exact.judge(heard_by(pair.oracle), heard_by(pair.subject))

    return check


def conversation(*lines: str) -> list[Step]:
    return [step(*line.split(), check=between([], [])) for line in lines]


LISTEN = ["SUBSCRIBE a", "PSUBSCRIBE {a}*", "SSUBSCRIBE a"]
LEAVE = ["UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE"]
# Leaving several channels at once goes in each server's own order.
listening = between(LISTEN, ["PING", "GET a", *LEAVE], in_any_order)
then_untracked = ["CLIENT TRACKINGINFO", "CLIENT GETREDIR", "CLIENT TRACKING OFF"]
# One prefix at most: Redis overlooks some overlaps among those of one command.
tracking_options = (
    options("BCAST", "OPTIN", "OPTOUT", "NOLOOP"),
    maybe("PREFIX", one_of(b"", b"a", b"ab", b"abc", b"b")),
    mostly((), ("REDIRECT", one_of(0, -1, 2**40, not_an_integer))),
)


def rare(name: str, *terms: Term, check: Check, weight: float = 0.1) -> Rule:
    return Rule(name, *terms, check=check, weight=weight)


FAMILY = Family(
    rules=[
        *(rare(f"{kind}SUBSCRIBE", several(key), check=listening) for kind in ("", "S")),
        *(rare(f"{kind}UNSUBSCRIBE", options(key), check=listening) for kind in ("", "S")),
        rare("PSUBSCRIBE", several(pattern), check=listening),
        rare("PUNSUBSCRIBE", options(pattern), check=listening),
        *(rare(f"{kind}PUBLISH", key, value, check=listening) for kind in ("", "S")),
        *(
            rare(f"PUBSUB {kind}CHANNELS", maybe(pattern), check=listening)
            for kind in ("", "SHARD")
        ),
        *(rare(f"PUBSUB {kind}NUMSUB", options(key), check=listening) for kind in ("", "SHARD")),
        rare("PUBSUB NUMPAT", check=listening),
        rare("PUBSUB HELP", check=help_text),
        *(
            rare(
                "CLIENT TRACKING",
                mostly("ON", "OFF"),
                *tracking_options,
                check=between([f"CLIENT TRACKING {state}"], then_untracked),
            )
            for state in ("OFF", "ON OPTIN", "ON OPTOUT NOLOOP", "ON BCAST PREFIX ab")
        ),
        *(
            rare(
                "CLIENT CACHING",
                one_of("YES", "NO"),
                check=between([f"CLIENT TRACKING {state}"], then_untracked),
            )
            for state in ("OFF", "ON", "ON OPTIN", "ON OPTOUT")
        ),
        rare("CLIENT GETREDIR", check=exact),
        rare("CLIENT TRACKINGINFO", check=exact),
    ],
    scripts=[
        conversation(
            "SUBSCRIBE a b a", "PSUBSCRIBE a*", "PUBLISH a 1", "UNSUBSCRIBE b c", "PING hi"
        ),
        conversation(
            "CLIENT TRACKING ON", "MGET a b", "SET a 1", "SET a 2", "INCR b", "GET b", "DEL b"
        ),
        conversation("CLIENT TRACKING ON NOLOOP", "GET a", "SET a 1"),
    ],
)
