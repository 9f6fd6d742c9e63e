"""Runs command sequences on two servers, finds where they differ, and shrinks what it finds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.checks import Compare, Mismatch, Pair
from harness.grammar import Step
from harness.wire import SILENCE, Connection, Reply, command

# Pipelines of every length up to this one take turns, so batching is under test as well.
LONGEST_PIPELINE = 24


@dataclass(frozen=True)
class Difference:
    steps: Sequence[Step]
    """The last step is the one whose replies differ."""
    mismatch: Mismatch

    @property
    def kind(self) -> tuple[str, bytes, bytes]:
        """Equal for differences that probably have one cause."""
        return self.steps[-1].name, _gist(self.mismatch.expected), _gist(self.mismatch.actual)

    def __str__(self) -> str:
        lines = ["  > " + " ".join(show(word, 60) for word in step.request) for step in self.steps]
        lines.append(f"  expected {show(self.mismatch.expected.raw, 600)}")
        lines.append(f"  received {show(self.mismatch.actual.raw, 600)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Comparison:
    oracle_port: int
    subject_port: int
    protocol: int
    reset: Sequence[Step]
    """Empties a server, and prepares a connection."""

    def search(self, episodes: Iterable[Sequence[Step]]) -> Iterator[Difference]:
        """Yields one shrunk difference of each kind."""
        seen = set()
        for steps in episodes:
            while difference := self.run(steps):
                if SILENCE in (difference.mismatch.expected, difference.mismatch.actual):
                    # Every attempt to shrink or go on would wait for the timeout again.
                    yield difference
                    return
                if difference.kind not in seen:
                    seen.add(difference.kind)
                    yield self.shrink(difference)
                # The servers may have diverged, so start over without the command at fault.
                steps = [step for step in steps if step.name != difference.steps[-1].name]

    def run(self, steps: Sequence[Step]) -> Difference | None:
        """Plays the steps on empty servers and fresh connections, up to the first difference."""
        with Connection(self.oracle_port) as oracle, Connection(self.subject_port) as subject:
            pair = Pair(oracle, subject)
            hello = [command("HELLO", 3)] if self.protocol == 3 else []
            for replies in pair.pipeline([*(step.request for step in self.reset), *hello]):
                assert all(reply.kind in (b"+", b":", b"%") for reply in replies), replies
            for index, mismatch in enumerate(_play(pair, steps)):
                if mismatch:
                    return Difference(steps[: index + 1], mismatch)
        return None

    def shrink(self, difference: Difference) -> Difference:
        """Removes ever smaller runs of steps, as long as the same kind of difference remains."""
        length = len(difference.steps) - 1
        while length:
            start = 0
            while start + length < len(difference.steps):
                steps = difference.steps
                smaller = self.run([*steps[:start], *steps[start + length :]])
                if smaller and smaller.kind == difference.kind:
                    difference = smaller
                else:
                    start += length
            length //= 2
        return difference


def show(data: bytes, limit: int) -> str:
    """Quotes as redis-cli does, so that a sequence of short words can be pasted into it."""
    if re.fullmatch(rb"[\w{}:.+*-]+", data) and len(data) <= limit:
        return data.decode()
    escaped = data[:limit].decode("latin-1").encode("unicode_escape").decode().replace('"', '\\"')
    return f'"{escaped}"' + (f"...({len(data)} bytes)" if len(data) > limit else "")


def _play(pair: Pair, steps: Sequence[Step]) -> Iterator[Mismatch | None]:
    waiting: list[tuple[Step, Compare]] = []
    pipelines_sent = 0

    def flush() -> Iterator[Mismatch | None]:
        replies = pair.pipeline([step.request for step, _ in waiting])
        yield from (check.judge(*both) for (_, check), both in zip(waiting, replies, strict=True))
        waiting.clear()

    for step in steps:
        if isinstance(step.check, Compare):
            waiting.append((step, step.check))
            if len(waiting) > pipelines_sent * 7 % LONGEST_PIPELINE:
                pipelines_sent += 1
                yield from flush()
        else:
            yield from flush()
            yield step.check(pair, step.request)
    yield from flush()


def _gist(reply: Reply) -> bytes:
    """An error's text up to the arguments that it quotes; otherwise the RESP type."""
    return reply.raw.split(b"'")[0][:60] if reply.is_error else reply.kind
