"""Hashes used as records, and as one big map."""

from ..workloads import MILLION, Data, Mix, Weight

STORE = "HSET {key} {member} {value}"
SMALL = Data(STORE, keys=100_000, elements=10)
BIG = Data(STORE, keys=1, elements=MILLION)

MIX = (
    "8:HGET {key} {member}",
    f"4:{STORE}",
    "2:HMGET {key} {member} {member2} {member3}",
    "HEXISTS {key} {member}",
    "HINCRBY {key} visits 1",
    f"HDEL {{key}} {{member}} ; {STORE}",
)

WORKLOADS = (
    Mix("small", SMALL, (*MIX, "2:HGETALL {key}"), may_miss=True, target=2),
    Mix("big", BIG, MIX, may_miss=True, target=2),
    Weight("small", SMALL, payload=48),
    Weight("big", BIG, payload=48),
    Weight("huge", Data(STORE, keys=1, elements=4 * MILLION), payload=48),
)
