"""Sorted sets used as leaderboards and as priority queues."""

from ..workloads import MILLION, Data, Mix, Weight

ADD = "ZADD {key} {number} {member}"
SMALL = Data(ADD, keys=100_000, elements=20, numbers=1000)
BIG = Data(ADD, keys=1, elements=MILLION)
PAYLOAD = 16 + 8

MIX = (
    f"4:{ADD}",
    "2:ZINCRBY {key} {number} {member}",
    "4:ZSCORE {key} {member}",
    "2:ZRANK {key} {member}",
    "2:ZRANGE {key} 0 9 WITHSCORES",
    "ZRANGEBYSCORE {key} {number} +inf LIMIT 0 10",
    # Each popped member comes back with a later write, so the sets settle a sixth smaller.
    "ZPOPMIN {key}",
)

WORKLOADS = (
    Mix("small", SMALL, MIX, may_miss=True, target=2),
    Mix("big", BIG, MIX, may_miss=True, target=2),
    Weight("small", SMALL, payload=PAYLOAD, target=None),
    Weight("big", BIG, payload=PAYLOAD),
    Weight("huge", Data(ADD, keys=1, elements=4 * MILLION), payload=PAYLOAD),
)
