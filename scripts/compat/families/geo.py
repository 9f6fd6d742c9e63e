"""Positions in sorted sets, and searches among them."""

from families.sorted_sets import same_numbers
from harness.checks import Mismatch, Pair
from harness.grammar import (
    Draw,
    Family,
    Rule,
    Term,
    between,
    maybe,
    mostly,
    one_of,
    options,
    several,
)
from harness.terms import key, not_an_integer
from harness.wire import Command

# A city, both sides of the date line, and the far north and south.
PLACES = ((13.4, 38.1), (179.9, 0.0), (-179.9, 0.0), (20.0, 84.0), (-60.0, -70.0))
PLACE_NAMES = (b"Palermo", b"Catania", b"Agrigento", b"Messina", b"p" * 70)


def near_a_place(draw: Draw) -> Term:
    (longitude, latitude), spread = draw.random.choice(PLACES), draw.random.choice((0.01, 1, 30))
    longitude = (longitude + draw.random.uniform(-spread, spread) + 180) % 360 - 180
    latitude = (latitude + draw.random.uniform(-spread, spread) + 85) % 170 - 85
    return b"%.6f" % longitude, b"%.6f" % latitude


def length(draw: Draw) -> Term:
    if draw.random.random() < 0.1:
        return one_of(0, -1, b"x", b"inf")
    return b"%.2f" % 10 ** draw.random.uniform(0, 4.5)


def many(draw: Draw) -> Term:
    return tuple((near_a_place, b"place%d" % n) for n in range(draw.random.randint(50, 200)))


def among_positions(pair: Pair, request: Command) -> Mismatch | None:
    """Skips sets with scores that GEOADD did not make: what a negative one means depends on the
    processor, and small ones crowd into one spot, where the order of equals is arbitrary."""
    for name in request[1:3]:
        if pair.oracle.call("ZCOUNT", name, "-inf", 10**9).raw[:2] not in (b":0", b"-W"):
            return None
    return same_numbers.judge(*pair.call(request))


def reading(name: str, *terms: Term, weight: float = 1) -> Rule:
    return Rule(name, *terms, check=among_positions, weight=weight)


odd_point = one_of((181, 0), (0, b"85.06"), (b"x", 0), (b"inf", b"-1e30"), (180, b"85.05112878"))
point = mostly(near_a_place, near_a_place, odd_point)
place = mostly(one_of(*PLACE_NAMES), b"place1")
unit = mostly("KM", "M", "FT", "MI", "MI", "YD")
count = ("COUNT", mostly(between(1, 20), 0, not_an_integer), maybe("ANY"))
selection = options("ASC", "DESC", count, count)
details = options("WITHDIST", "WITHHASH", "WITHCOORD")
store = (one_of("STORE", "STOREDIST"), key)
centre = one_of(("FROMMEMBER", place), ("FROMLONLAT", point))
shape = one_of(("BYRADIUS", length, unit), ("BYBOX", length, length, unit))
area = mostly((centre, shape), (shape, centre), options(centre, shape, "ANY", "STOREDIST"))

FAMILY = Family(
    rules=[
        Rule("GEOADD", key, options("NX", "XX", "CH"), several(point, place), weight=3),
        Rule("GEOADD", key, many, weight=2),
        Rule("DEL", key, weight=2),
        reading("GEOPOS", key, several(place)),
        reading("GEOHASH", key, several(place)),
        reading("GEODIST", key, place, place, maybe(unit)),
        reading("GEOSEARCH", key, area, selection, details, weight=5),
        reading("GEOSEARCHSTORE", key, key, area, selection, options("STOREDIST", "WITHDIST")),
        reading("GEORADIUS", key, point, length, unit, selection, details, maybe(store)),
        reading("GEORADIUSBYMEMBER", key, place, length, unit, selection, details, maybe(store)),
        reading("GEORADIUS_RO", key, point, length, unit, selection, mostly(details, store)),
        reading("GEORADIUSBYMEMBER_RO", key, place, length, unit, selection, details),
    ],
)
