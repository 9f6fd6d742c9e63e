"""Sets used as tags, and as one big membership list."""

from ..workloads import MILLION, Data, Mix, Weight

ADD = "SADD {key} {member}"
SMALL = Data(ADD, keys=100_000, elements=20)
BIG = Data(ADD, keys=1, elements=MILLION)

MIX = (
    "8:SISMEMBER {key} {member}",
    f"2:{ADD}",
    f"2:SREM {{key}} {{member}} ; {ADD}",
    "2:SMISMEMBER {key} {member} {member2} {member3}",
    "SRANDMEMBER {key}",
    "SCARD {key}",
)

WORKLOADS = (
    Mix("small", SMALL, (*MIX, "2:SMEMBERS {key}"), may_miss=True, target=2),
    Mix("big", BIG, MIX, target=2),
    Weight("small", SMALL, payload=16, target=None),
    Weight("big", BIG, payload=16),
    Weight("huge", Data(ADD, keys=1, elements=4 * MILLION), payload=16),
)
