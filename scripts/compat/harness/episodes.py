"""Turns families into seeded command sequences, each ending with a reading of all contents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from harness.checks import unordered
from harness.grammar import Draw, Family, Rule, Step, Via, step
from harness.terms import DATABASES, KEYS, KEYS_BY_SLOT

EPISODE_STEPS = 250
EVERY_FAMILY = "mixed"


@dataclass(frozen=True)
class Episodes:
    families: Mapping[str, Family]
    via: Via
    extensions: bool = True
    """Whether to send commands that Redis lacks."""

    @property
    def reset(self) -> Sequence[Step]:
        return [step("FLUSHALL"), *([step("SELECT", 1)] if self.via == Via.DATABASE else [])]

    def rules(self, focus: str) -> list[Rule]:
        """A family's rules with every family's setup, or nothing if none of its own applies."""
        chosen = self.families.values() if focus == EVERY_FAMILY else [self.families[focus]]
        own = [rule for family in chosen for rule in family.rules if self._applies(rule)]
        setup = [rule for family in self.families.values() for rule in family.setup]
        return own + [rule for rule in setup if self._applies(rule)] if own else []

    def generate(self, focus: str, seed: str, steps: int) -> Iterator[list[Step]]:
        random = Random(seed)
        rules = self.rules(focus)
        weights = [rule.weight for rule in rules]
        contents = list(self._contents())
        for done in range(0, steps, EPISODE_STEPS):
            chosen = random.choices(rules, weights, k=min(EPISODE_STEPS, steps - done))
            yield [r.generate(Draw(random, self._keys(r, random))) for r in chosen] + contents

    def _applies(self, rule: Rule) -> bool:
        return self.via in rule.via and (self.extensions or not rule.extension)

    def _keys(self, rule: Rule, random: Random) -> Sequence[bytes]:
        if self.via == Via.ROUTER:
            across_slots = rule.split
        else:
            # A member answers CROSSSLOT, which is worth seeing now and then.
            across_slots = self.via != Via.MEMBER or random.random() < 0.2
        return KEYS if across_slots else random.choice(KEYS_BY_SLOT)

    def _contents(self) -> Iterator[Step]:
        for database in (0,) if self.via == Via.MEMBER else DATABASES:
            yield step("SELECT", database)
            yield step("KEYS", "*", check=unordered)
            for family in self.families.values():
                for key in KEYS:
                    yield from family.inspect(key)
