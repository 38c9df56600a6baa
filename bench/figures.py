"""What a benchmark measures, and how it is kept for the report."""

import json
import os
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

RESULTS = Path("results")
SHRINK = int(os.environ.get("PGD_BENCH_SHRINK", "1"))

Sample = TypeVar("Sample")


@dataclass
class Figure:
    """One line of the report. Those with a ratio are also bars of the chart."""

    what: str
    measured: str
    ratio: float | None = None
    target: float | None = None
    rivals: dict[str, float] = field(default_factory=dict)


def save(figures: Iterable[Figure]) -> None:
    """Replaces the results of the benchmark that is running."""
    result = {"load": os.getloadavg()[0], "figures": [asdict(f) for f in figures]}
    (RESULTS / f"{Path(sys.argv[0]).stem}.json").write_text(json.dumps(result))


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"{Path(sys.argv[0]).stem}: {otherwise}")


def interleave(
    rounds: int, contenders: dict[str, Callable[[], Sample]]
) -> dict[str, list[Sample]]:
    """Runs each contender once a round. They take turns at going first."""
    names = list(contenders)
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(contenders[name]())
    return samples


def ratio(these: Iterable[float], those: Iterable[float]) -> float:
    """Taken round by round, so that a machine's drift cancels out."""
    return statistics.median(a / b for a, b in zip(these, those, strict=True))
