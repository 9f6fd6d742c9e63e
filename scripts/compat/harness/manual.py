"""The examples in README.md and docs/, found by the language of their code blocks."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, groupby
from pathlib import Path

from harness.wire import Reply

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# A second word after the language, as in `toml unchecked`, makes it no language that is looked for.
_BLOCK = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_BEFORE_PROGRAM = re.compile(r"\w+=.*|sudo|until|while|if|then|do|!")
_WITH_PLACEHOLDER = re.compile(r"^.*\.\.\..*\n", re.MULTILINE)
_REMARK = re.compile(r"(?<=[^ ])  +.*")


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    def commands(self) -> Iterator[list[str]]:
        """The simple commands of a shell script, each from its program's bare name on."""
        for line in self.text.replace("\\\n", " ").splitlines():
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            for _, run in groupby(
                lexer, lambda word: word in (";", "|", "&", "&&", "||", ">", "<")
            ):
                if words := list(dropwhile(_BEFORE_PROGRAM.fullmatch, run)):
                    yield [Path(words[0]).name, *words[1:]]

    def exchanges(self) -> Iterator[tuple[str, str]]:
        """Each request after `> `, with the reply below it. Two spaces start a remark."""
        for exchange in re.split("^> ", self.text, flags=re.MULTILINE)[1:]:
            request, *reply = exchange.strip().splitlines()
            yield request, "\n".join(_REMARK.sub("", line) for line in reply)


def blocks(page: Path) -> list[Block]:
    return [Block(*found) for found in _BLOCK.findall(_WITH_PLACEHOLDER.sub("", page.read_text()))]


def as_redis_cli_shows(reply: Reply) -> str:
    if reply.items:
        shown = (as_redis_cli_shows(item).replace("\n", "\n   ") for item in reply.items)
        return "\n".join(f"{number}) {item}" for number, item in enumerate(shown, 1))
    if reply.text is None:
        return "(empty array)" if reply.raw == b"*0\r\n" else "(nil)"
    forms = {b"+": "{}", b"-": "(error) {}", b":": "(integer) {}", b"$": '"{}"'}
    return forms[reply.kind].format(reply.text.decode())
