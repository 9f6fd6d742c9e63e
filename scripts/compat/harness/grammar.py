"""The notation in which a family describes its commands.

A term is a `str` (a keyword, whose case varies and which is sometimes misspelt), `bytes` or an
`int` (a literal), a tuple (its terms in order), or a function that picks a term at random.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from random import Random
from typing import TypeAlias

from harness.checks import Check, exact
from harness.wire import Command, command

MISSPELLING_RATE = 0.015
WRONG_ARITY_RATE = 0.06


class Via(Flag):
    """The ways of reaching Levee on which a command is expected to act as on Redis."""

    NODE = auto()
    MEMBER = auto()
    """The only member of a cluster, compared with a Redis cluster of one."""
    ROUTER = auto()
    """Three shards behind a router, mostly in database 0."""
    DATABASE = auto()
    """The same, in database 1, where any keys can be combined."""
    STANDALONE = NODE | ROUTER | DATABASE
    ONE_SHARD = NODE | MEMBER | DATABASE
    ANY = STANDALONE | MEMBER


@dataclass(frozen=True)
class Draw:
    """What the terms of one command choose from."""

    random: Random
    keys: Sequence[bytes]


Term: TypeAlias = "str | bytes | int | tuple[Term, ...] | Callable[[Draw], Term]"


@dataclass(frozen=True)
class Step:
    name: str
    request: Command
    check: Check = exact


def step(name: str, *arguments: str | bytes | int, check: Check = exact) -> Step:
    return Step(name, command(*name.split(), *arguments), check)


class Rule:
    """One form of a command. `name` includes any subcommand; `split` marks a command whose keys
    the router spreads over the shards, and `extension` one that Redis lacks."""

    def __init__(
        self,
        name: str,
        *terms: Term,
        check: Check = exact,
        weight: float = 1,
        via: Via = Via.ANY,
        split: bool = False,
        extension: bool = False,
    ) -> None:
        self.name = name
        self.terms = terms
        self.check = check
        self.weight = weight
        self.via = via
        self.split = split
        self.extension = extension

    def generate(self, draw: Draw) -> Step:
        first, *subcommand = self.name.split()
        words = [_vary_case(first, draw.random), *_expand((*subcommand, *self.terms), draw)]
        # Only the end changes, so no number slides into the place of a timeout or a size.
        if draw.random.random() < WRONG_ARITY_RATE:
            if draw.random.random() < 0.5:
                words.append(draw.random.choice(draw.keys))
            else:
                del words[draw.random.randint(1, len(words)) :]
        return Step(self.name, tuple(words), self.check)


@dataclass(frozen=True)
class Family:
    rules: Sequence[Rule]
    setup: Sequence[Rule] = ()
    """Rules that make this family's kind of value. They join every other family's run."""
    inspect: Callable[[bytes], Sequence[Step]] = lambda _key: ()
    """Reads back what this family can store under a key, to compare the final contents."""
    scripts: Sequence[Sequence[Step]] = ()
    """Fixed conversations with a node, for what chance would not reach or must not repeat."""


def one_of(*terms: Term) -> Term:
    return lambda draw: draw.random.choice(terms)


def mostly(usual: Term, *rare: Term) -> Term:
    return lambda draw: usual if draw.random.random() < 0.8 else draw.random.choice(rare)


def maybe(*terms: Term) -> Term:
    return one_of((), terms)


def between(low: int, high: int) -> Term:
    return lambda draw: draw.random.randint(low, high)


def several(*terms: Term) -> Term:
    return lambda draw: (terms,) * draw.random.randint(1, 5)


def options(*terms: Term) -> Term:
    """Drawn with replacement, which is what yields repeated and conflicting options."""
    return lambda draw: (one_of(*terms),) * draw.random.choice((0, 0, 1, 1, 1, 2, 2, 3, 4))


def _expand(term: Term, draw: Draw) -> Iterator[bytes]:
    match term:
        case str():
            misspelt = draw.random.random() < MISSPELLING_RATE
            spelling = draw.random.choice((term + "Q", "Q" + term[1:], "")) if misspelt else term
            yield _vary_case(spelling, draw.random)
        case bytes() | int():
            yield from command(term)
        case tuple():
            for part in term:
                yield from _expand(part, draw)
        case _:
            yield from _expand(term(draw), draw)


def _vary_case(keyword: str, random: Random) -> bytes:
    if random.random() < 0.7:
        return keyword.encode()
    return "".join(random.choice((letter, letter.lower())) for letter in keyword).encode()
