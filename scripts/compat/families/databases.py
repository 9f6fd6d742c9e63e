"""Numbered databases."""

from harness.grammar import Family, Rule, Via, options
from harness.terms import database, key

flush_mode = options("SYNC", "ASYNC")

FAMILY = Family(
    rules=[
        Rule("SELECT", database, weight=0.7, via=Via.NODE | Via.ROUTER),
        Rule("MOVE", key, database, via=Via.STANDALONE),
        Rule("SWAPDB", database, database, weight=0.4, via=Via.NODE),
        Rule("FLUSHDB", flush_mode, weight=0.1),
        Rule("FLUSHALL", flush_mode, weight=0.05),
    ],
)
