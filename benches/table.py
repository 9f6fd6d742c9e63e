"""Figures, their targets, and the table that compares them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from .servers import LEVEE

LABEL_WIDTH = 52
CELL_WIDTH = 18


@dataclass(frozen=True)
class Sample:
    value: float
    cpu_use: str = ""


Samples = Mapping[str, Sequence[Sample]]
"""Each server's samples, one for each round."""


@dataclass(frozen=True)
class Figure:
    unit: str
    better: Literal["higher", "lower"]
    decimals: int = 0
    target_ratio: float | None = None
    """How many times better than the better peer Levee should be."""
    target_at_most: float | None = None


class Table:
    """Prints each row as soon as it is measured."""

    def __init__(self, title: str, servers: Sequence[str]) -> None:
        self.servers = servers
        print()
        self.print_line(title, servers, "ratio", "target")

    def add(self, label: str, figure: Figure, samples: Samples) -> float | None:
        """Returns the row's ratio, if it has one."""
        medians = {name: median(s.value for s in rounds) for name, rounds in samples.items()}
        cells = []
        for name in self.servers:
            if name not in medians:
                cells.append("-")
                continue
            typical = min(samples[name], key=lambda sample: abs(sample.value - medians[name]))
            cells.append(f"{medians[name]:.{figure.decimals}f} {typical.cpu_use}")
        ratio = advantage(figure, medians)
        self.print_line(
            f"{label}, {figure.unit}",
            cells,
            "-" if ratio is None else f"{ratio:.2f}x",
            verdict(figure, medians.get(LEVEE), ratio),
        )
        return ratio

    def add_ratio(self, label: str, ratio: float, target: float) -> None:
        judged = verdict(Figure("", "higher", target_ratio=target), None, ratio)
        self.print_line(label, [""] * len(self.servers), f"{ratio:.2f}x", judged)

    @staticmethod
    def print_line(label: str, cells: Sequence[str], ratio: str, target: str) -> None:
        columns = "".join(f"{cell:<{CELL_WIDTH}}" for cell in cells)
        print(f"{label:<{LABEL_WIDTH}} {columns}{ratio:<8}{target}".rstrip(), flush=True)


def advantage(figure: Figure, medians: Mapping[str, float]) -> float | None:
    """How many times better Levee is than the better peer."""
    peers = [value for name, value in medians.items() if name != LEVEE]
    if LEVEE not in medians or not peers or min(medians.values()) <= 0:
        return None
    return medians[LEVEE] / max(peers) if figure.better == "higher" else min(peers) / medians[LEVEE]


def verdict(figure: Figure, levee: float | None, ratio: float | None) -> str:
    if figure.target_ratio is not None:
        target = f"{figure.target_ratio:g}x"
        met = None if ratio is None else ratio >= figure.target_ratio
    elif figure.target_at_most is not None:
        target = f"<= {figure.target_at_most:g}"
        met = None if levee is None else levee <= figure.target_at_most
    else:
        return ""
    return target if met is None else f"{target} {'met' if met else 'MISSED'}"
