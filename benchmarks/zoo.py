"""How often the checkers, at their defaults, refute guilty functions, and whether they accuse innocent ones.

A guilty function is tried on the law that it breaks, and an innocent one on all that it obeys.
"""

import argparse
import time

from benchmarks.harness import header, row
from tests.zoo import ZOO


def guilty(seeds, animals):
    header("guilty", "law", f"refuted, of {len(seeds)}", "most cases needed", "seconds a run")
    for animal in animals:
        for law in animal.broken:
            start = time.perf_counter()
            findings = [animal.check(laws=[law], rng=seed)[law] for seed in seeds]
            seconds = (time.perf_counter() - start) / len(seeds)
            row(animal.name, law, sum(not f for f in findings), max(f.n_cases for f in findings), seconds)


def innocent(seeds, animals):
    header("innocent", f"accused, of {len(seeds)}", "least share of informative cases", "seconds a run")
    for animal in animals:
        if not animal.broken:
            start = time.perf_counter()
            reports = [animal.check(rng=seed) for seed in seeds]
            seconds = (time.perf_counter() - start) / len(seeds)
            share = min(f.n_informative / f.n_cases for report in reports for f in report.values())
            row(animal.name, sum(not report for report in reports), share, seconds)
            for report in reports:
                for law in report.failed:
                    print(report[law])


if __name__ == "__main__":
    parts = {"guilty": guilty, "innocent": innocent}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; both by default")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 10), metavar=("FIRST", "STOP"))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names to run")
    arguments = parser.parse_args()
    chosen = [animal for animal in ZOO if any(part in animal.name for part in arguments.only)]
    for name in arguments.parts or parts:
        parts[name](range(*arguments.seeds), chosen)
