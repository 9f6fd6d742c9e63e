"""Commands on keys of any type: deleting, renaming, listing."""

from harness.checks import full_iteration, help_text, member_of, same_shape, unordered
from harness.expiry import once_reaped
from harness.grammar import Family, Rule, Via, between, mostly, one_of, options, several, step
from harness.terms import I64_MAX, database, key, not_an_integer, pattern

scan_start = mostly(0, 0, b"x", b"1.5", b" 0", 2**64)
scan_options = options(
    ("MATCH", pattern),
    ("COUNT", mostly(between(1, 20), 0, -1, I64_MAX, not_an_integer)),
    ("TYPE", one_of("STRING", "STRING", "LIST", "HASH", "SET", "ZSET", "STREAM")),
    one_of("COUNT", "NOVALUES"),
)

FAMILY = Family(
    inspect=lambda key: [step("TYPE", key)],
    rules=[
        Rule("DEL", several(key), weight=0.5, split=True),
        Rule("UNLINK", several(key), weight=0.5, split=True),
        Rule("EXISTS", several(key), split=True),
        Rule("TOUCH", several(key), split=True),
        Rule("TYPE", key),
        Rule("RENAME", key, key),
        Rule("RENAMENX", key, key),
        Rule("COPY", key, key, options("REPLACE")),
        Rule("COPY", key, key, options("REPLACE", ("DB", database)), via=Via.STANDALONE),
        # How a value is stored, shared and aged is each server's own business.
        Rule("OBJECT ENCODING", key, check=same_shape, weight=0.3),
        Rule("OBJECT REFCOUNT", key, check=same_shape, weight=0.2),
        Rule("OBJECT IDLETIME", key, check=same_shape, weight=0.2),
        Rule("OBJECT FREQ", key, weight=0.2),
        Rule("OBJECT HELP", check=help_text, weight=0.1),
        Rule("KEYS", pattern, check=unordered),
        Rule("SCAN", scan_start, scan_options, check=full_iteration(1)),
        Rule("RANDOMKEY", check=member_of(lambda _: (b"KEYS", b"*"))),
        Rule("DBSIZE", check=once_reaped(), weight=0.5),
    ],
)
