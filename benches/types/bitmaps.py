"""Bitmaps of flags, and small counters in fields."""

from ..workloads import MILLION, Data, Mix

FILL = "SETBIT {key} {number} 1"
SMALL = Data(FILL, keys=100_000, elements=20, numbers=1024)
BIG = Data(FILL, keys=1, elements=MILLION)

POINTS = (
    "20:SETBIT {key} {number} 1",
    "20:SETBIT {key} {number} 0",
    "40:GETBIT {key} {number}",
    "10:BITFIELD {key} INCRBY u8 {number} 1",
    "5:BITPOS {key} 1 {number} -1 BIT",
)

WORKLOADS = (
    Mix("small", SMALL, (*POINTS, "5:BITCOUNT {key}"), target=2),
    Mix("big", BIG, (*POINTS, "BITCOUNT {key}"), target=2),
)
