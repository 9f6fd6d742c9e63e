"""Setting, reading and passing deadlines."""

from harness.expiry import deadline, then_expired, time_left
from harness.grammar import Family, Rule, options, step
from harness.terms import key, milliseconds, seconds, unix_milliseconds, unix_seconds

condition = options("NX", "XX", "GT", "LT")

FAMILY = Family(
    setup=[
        Rule("PEXPIREAT", key, unix_milliseconds, weight=0.7),
        Rule("PEXPIRE", key, 1, check=then_expired, weight=0.1),
    ],
    inspect=lambda key: [step("PEXPIRETIME", key, check=deadline(unit_ms=1))],
    rules=[
        Rule("EXPIRE", key, seconds, condition),
        Rule("PEXPIRE", key, milliseconds, condition),
        Rule("EXPIREAT", key, unix_seconds, condition),
        Rule("PEXPIREAT", key, unix_milliseconds, condition),
        Rule("PERSIST", key, weight=0.5),
        Rule("TTL", key, check=time_left(unit_ms=1000)),
        Rule("PTTL", key, check=time_left(unit_ms=1)),
        Rule("EXPIRETIME", key, check=deadline(unit_ms=1000)),
        Rule("PEXPIRETIME", key, check=deadline(unit_ms=1)),
    ],
)
