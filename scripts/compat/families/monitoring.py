"""SLOWLOG and LATENCY. No two servers take the same time, so chance compares only the forms."""

from harness.checks import after, help_text, same_shape
from harness.grammar import Family, Rule, maybe, mostly, one_of, several, step
from harness.terms import not_an_integer
from harness.wire import Reply

event = one_of(b"command", b"no-such-event", b"")
same_type = after(lambda _reply: None)


@after
def words_and_names(reply: Reply) -> object:
    return [(len(entry.items), entry.items[3].raw, entry.items[5].raw) for entry in reply.items]


@after
def call_counts(reply: Reply) -> object:
    names, histograms = reply.items[::2], reply.items[1::2]
    return {
        name.text: [part.raw for part in histogram.items[:3]]
        for name, histogram in zip(names, histograms, strict=True)
    }


FAMILY = Family(
    rules=[
        Rule("SLOWLOG GET", mostly(0, -2, not_an_integer), check=same_type),
        Rule("SLOWLOG LEN", check=same_shape),
        Rule("SLOWLOG RESET"),
        Rule("SLOWLOG HELP", check=help_text, weight=0.2),
        Rule("LATENCY DOCTOR", check=same_type),
        Rule("LATENCY GRAPH", event),
        Rule("LATENCY HISTOGRAM", b"no-such-command", maybe(b"get|x"), check=same_type),
        Rule("LATENCY HISTORY", event),
        Rule("LATENCY LATEST"),
        Rule("LATENCY RESET", maybe(several(event))),
        Rule("LATENCY HELP", check=help_text, weight=0.2),
    ],
    scripts=[
        [
            step("CONFIG SET", "slowlog-log-slower-than", 0),
            step("SLOWLOG RESET"),
            step("SET", "a", "x" * 129),
            step("SADD", "b", *range(31)),
            step("GET"),
            step("INCR", "b"),
            step("MULTI"),
            step("DEL", "a"),
            step("EXEC"),
            step("EVAL", "return redis.call('type', 'b')", 0),
            step("AUTH", "default", "secret"),
            step("CONFIG SET", "slowlog-log-slower-than", -1),
            step("SLOWLOG GET", -1, check=words_and_names),
            step("SLOWLOG GET", 2, check=words_and_names),
            step("SLOWLOG LEN"),
            step("CONFIG SET", "slowlog-log-slower-than", 10000),
        ],
        [
            step("CONFIG RESETSTAT"),
            step("SET", "a", 1),
            step("SET", "a", 2),
            step("CLIENT GETNAME"),
            step("LATENCY HISTOGRAM", check=call_counts),
            step("LATENCY HISTOGRAM", "SET", "client", "get", check=call_counts),
            step("CONFIG SET", "latency-tracking-info-percentiles", "0.0 12.50 100"),
            step("CONFIG GET", "latency-tracking-info-percentiles"),
            step("CONFIG SET", "latency-tracking-info-percentiles", "50 99 99.9"),
        ],
    ],
)
