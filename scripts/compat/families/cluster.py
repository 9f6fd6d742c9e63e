"""CLUSTER, on a member that owns every slot and on a node outside any cluster."""

import re

from harness.checks import after, fields, help_text, unordered
from harness.expiry import once_reaped
from harness.grammar import Family, Rule, Via, mostly, one_of
from harness.terms import key, not_an_integer, value
from harness.wire import Reply

# The slots of the shared keys, and one that stays empty.
slot = mostly(one_of(15495, 3300, 7365, 0, 16383), 16384, -1, not_an_integer)
more_than_there_are = mostly(100, 0, -1, not_an_integer)
tagged = one_of(b"{}a", b"{}{a}", b"{{a}}", b"a{b}{c}", b"{a", b"a}", b"}{a}")

NODE_ID = re.compile(rb"[0-9a-f]{40}")
PORTABLE_INFO = re.compile(rb"^cluster_(?:state|slots_\w+|known_nodes|size):\w+", re.MULTILINE)
OWN_TO_EACH_NODE = (b"id", b"port", b"ip", b"endpoint", b"replication-offset")


def is_node_id(text: bytes | None) -> bool:
    return NODE_ID.fullmatch(text or b"") is not None


@after
def slot_owners(reply: Reply) -> object:
    return [
        (first.raw, last.raw, [[part.kind for part in node.items] for node in nodes])
        for first, last, *nodes in (slots.items for slots in reply.items)
    ]


@after
def shards(reply: Reply) -> object:
    def node(entry: Reply) -> object:
        return {k: v.kind if k in OWN_TO_EACH_NODE else v.raw for k, v in fields(entry)}

    return [
        (shard[b"slots"].raw, [node(entry) for entry in shard[b"nodes"].items])
        for shard in (dict(fields(item)) for item in reply.items)
    ]


@after
def node_lines(reply: Reply) -> object:
    """Leaves out addresses, ping times and the epoch."""
    lines = [line.split(b" ") for line in (reply.text or b"").splitlines()]
    return [(is_node_id(words[0]), words[2:4], words[7:]) for words in lines]


node_id = after(lambda reply: is_node_id(reply.text))
health = after(lambda reply: PORTABLE_INFO.findall(reply.text or b""))

FAMILY = Family(
    rules=[
        Rule("CLUSTER KEYSLOT", one_of(key, value, tagged)),
        Rule("CLUSTER COUNTKEYSINSLOT", slot, check=once_reaped()),
        Rule(
            "CLUSTER GETKEYSINSLOT",
            *(slot, more_than_there_are),
            check=once_reaped(unordered),
        ),
        Rule("CLUSTER SLOTS", check=slot_owners, weight=0.2),
        Rule("CLUSTER SHARDS", check=shards, weight=0.2),
        Rule("CLUSTER NODES", check=node_lines, weight=0.2),
        Rule("CLUSTER INFO", check=health, weight=0.2),
        Rule("CLUSTER MYID", check=node_id, weight=0.1),
        Rule("CLUSTER MYSHARDID", check=node_id, weight=0.1),
        Rule("CLUSTER HELP", check=help_text, weight=0.1),
        Rule("CLUSTER REPLICAS", b"0" * 40, weight=0.1),
        Rule("CLUSTER SLAVES", b"nobody", weight=0.1),
        Rule("CLUSTER FAILOVER", one_of(b"FORCE", b"TAKEOVER", b"x"), weight=0.1),
        Rule("ASKING", weight=0.1),
        Rule("READONLY", weight=0.1, via=Via.MEMBER),
        Rule("READWRITE", weight=0.1, via=Via.MEMBER),
    ],
)
