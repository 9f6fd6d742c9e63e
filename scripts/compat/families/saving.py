"""The commands that save, as far as their replies show."""

from harness.checks import Mismatch, Pair, exact, same_shape
from harness.deployment import wait_until
from harness.grammar import Family, Step, step
from harness.wire import Command, Connection

AT_REST = (b"rdb_bgsave_in_progress:0", b"aof_rewrite_in_progress:0", b"aof_rewrite_scheduled:0")


def is_at_rest(server: Connection) -> bool:
    report = server.call("INFO", "persistence").raw
    return all(line in report for line in AT_REST)


def between_saves(pair: Pair, request: Command) -> Mismatch | None:
    """What these commands answer depends on whether an earlier one is still at work."""
    wait_until("saving to end", lambda: is_at_rest(pair.oracle) and is_at_rest(pair.subject))
    return exact.judge(*pair.call(request))


def in_turn(*requests: tuple[str, ...]) -> list[Step]:
    return [
        step(*words, check=between_saves) for words in (("SET", "a", "1"), *requests, ("PING",))
    ]


FAMILY = Family(
    rules=[],
    scripts=[
        [
            *in_turn(("SAVE",), ("BGSAVE",), ("BGSAVE", "SCHEDULE"), ("BGSAVE", "SOON")),
            *in_turn(("BGREWRITEAOF",)),
            step("LASTSAVE", check=same_shape),
        ],
        in_turn(
            ("CONFIG SET", "appendonly", "no"),
            ("WAITAOF", "1", "0", "0"),
            ("WAITAOF", "0", "0", "0"),
            ("CONFIG SET", "appendonly", "yes"),
        ),
        in_turn(("WAITAOF", "1", "0", "0")),
        [step("MULTI"), step("SAVE"), step("EXEC")],
        [step("REPLCONF", *words) for words in (["capa", "eof"], ["capa"], ["colour", "red"])],
        [
            step("SHUTDOWN", *words)
            for words in (["ABORT"], ["ABORT", "NOW"], ["SAVE", "NOSAVE"], ["SOON"])
        ],
    ],
)
