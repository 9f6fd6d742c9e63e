"""Streams that are appended to under a cap, read by range, and consumed through a group."""

from dataclasses import replace

from ..load import Load
from ..workloads import MILLION, Data, Mix, Weight

ENTRY = "kind click body {value}"
ENTRY_BYTES = len("click") + 32


class Numbered(Data):
    """Members of ten bytes are all digits, so they serve as ids, which must arrive in order."""

    def filling(self) -> Load:
        return replace(super().filling(), connections=1)


def mix(name: str, keys: int, entries: int) -> Mix:
    # A template cannot use an id from a reply. So appends go to a second stream, the ids of the
    # first stay known, and the group is moved to just before the entry that it then acknowledges.
    append = f"XADD {{key}}:capped MAXLEN ~ {entries} * {ENTRY}"
    fill = (
        f"XADD {{key}} {{member}}-1 {ENTRY} ; {append}"
        " ; XGROUP DESTROY {key} workers ; XGROUP CREATE {key} workers 0"
    )
    consume = (
        "XGROUP SETID {key} workers {member}"
        " ; XREADGROUP GROUP workers worker COUNT 1 STREAMS {key} >"
        " ; XACK {key} workers {member}-1"
    )
    commands = (f"2:{append}", "XRANGE {key} {member} + COUNT 10", f"2:{consume}")
    data = Numbered(fill, keys, entries, member_size=10)
    # Another connection may move the group to the end in the middle of a request.
    return Mix(name, data, commands, may_miss=True, target=2)


APPEND = f"XADD {{key}} * {ENTRY}"

WORKLOADS = (
    mix("small", keys=10_000, entries=20),
    mix("big", keys=1, entries=MILLION),
    Weight("small", Data(APPEND, keys=20_000, elements=20), payload=ENTRY_BYTES, target=1),
    Weight("big", Data(APPEND, keys=1, elements=2 * MILLION), payload=ENTRY_BYTES, target=1),
)
