"""Lists used as queues, and read near their ends."""

from ..workloads import MILLION, Data, Mix, Weight

PUSH = "RPUSH {key} {member}"
SMALL = Data(PUSH, keys=100_000, elements=20)
BIG = Data(PUSH, keys=1, elements=MILLION, numbers=100)

MIX = (
    "3:LPUSH {key} {member}",
    "3:RPOP {key}",
    "3:RPUSH {key} {member}",
    "3:LPOP {key}",
    "2:LRANGE {key} 0 9",
    "LINDEX {key} {number}",
    "LLEN {key}",
)

WORKLOADS = (
    Mix("small", SMALL, MIX, may_miss=True, target=2),
    Mix("big", BIG, MIX, target=2),
    Weight("small", SMALL, payload=16, target=None),
    Weight("big", Data(PUSH, keys=1, elements=4 * MILLION), payload=16, target=None),
)
