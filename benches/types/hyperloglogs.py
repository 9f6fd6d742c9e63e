"""HyperLogLogs of returning visitors: small ones stay sparse, and the big one is dense."""

from ..workloads import MILLION, Data, Mix

ADD = "PFADD {key} {member}"
# A count of one key is cached, and that of a union never is.
MIX = (f"90:{ADD}", "9:PFCOUNT {key}", "PFCOUNT {key} {key}")

WORKLOADS = (
    Mix("small", Data(ADD, keys=20_000, elements=100), MIX, target=2),
    Mix("big", Data(ADD, keys=1, elements=MILLION), MIX, target=2),
)
