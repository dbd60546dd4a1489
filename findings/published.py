#!/usr/bin/env python3
"""Runs each bug of published.toml on its faulty and its fixed version, and prints the results side by side.

It exits with 1 if a bug never shows, or if its fixed version has an invalid run or no valid one.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from servers import ROOT, install


@dataclass
class Run:
    verdict: str
    # For each kind of anomaly, the seconds from the start of the load until it first showed.
    anomalies: dict[str, float]


def read_run(folder: Path) -> Run:
    try:
        results = json.loads((folder / "results.json").read_text())
    except FileNotFoundError:
        return Run("broken", {})
    anomalies: dict[str, float] = {}
    for anomaly, at in zip(results["anomalies"], results["anomaly_seconds"], strict=True):
        seconds = at - results["load_start_seconds"]
        anomalies[anomaly["kind"]] = min(seconds, anomalies.get(anomaly["kind"], seconds))
    return Run(results["verdict"], anomalies)


def run_side(name: str, bug: dict[str, Any], side: str, args: argparse.Namespace) -> list[Run]:
    home = install(bug[side]["server"], args.servers.resolve())
    words = shlex.split(f"{bug['options']} {bug[side].get('options', '')} {args.options}")
    options = [word.replace("{home}", str(home)) for word in words]
    runs = []
    for number in range(1, args.runs + 1):
        folder = args.out.resolve() / f"{name}-{side}-{number}"
        shutil.rmtree(folder, ignore_errors=True)
        command = [args.program.resolve(), *options, "--stop-on-anomaly", "--out", folder]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False)
        runs.append(read_run(folder))
        if runs[-1].verdict == "valid":
            shutil.rmtree(folder / "data", ignore_errors=True)
    return runs


def judge_faulty(runs: list[Run], symptoms: list[str]) -> tuple[bool, str]:
    """Only the bug's own symptoms count, so that a server which fails for another reason is not taken for it."""
    shown = [[seconds for kind, seconds in run.anomalies.items() if kind in symptoms] for run in runs]
    times = [min(seconds) for seconds in shown if seconds]
    # A run that missed the bug counts as slower than any that found it.
    median = statistics.median(times + [float("inf")] * (len(runs) - len(times)))
    words = f"shows in {len(times)} of {len(runs)}"
    return bool(times), words if median == float("inf") else f"{words}, median {median:.0f} s"


def judge_fixed(runs: list[Run]) -> tuple[bool, str]:
    verdicts = [run.verdict for run in runs]
    words = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
    return "valid" in verdicts and set(verdicts) <= {"valid", "unknown"}, words


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--runs", type=int, default=3, help="runs of each version, each on a fresh seed")
    parser.add_argument("--only", choices=["faulty", "fixed"], help="leave the other version out")
    parser.add_argument("--options", default="", help="more for shardquake, as in --options=--no-sites")
    parser.add_argument("--program", type=Path, default=ROOT / "target/debug/shardquake")
    parser.add_argument("--servers", type=Path, default=ROOT / "target/ci/versions", help="where to install them")
    parser.add_argument("--out", type=Path, default=ROOT / "runs/published")
    args = parser.parse_args()
    if unknown := [name for name in args.bugs if name not in names]:
        parser.error(f"there is no bug {unknown[0]!r}, only {', '.join(names)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if not args.program.is_file():
        parser.error(f"there is no program {args.program}; build it, or name it with --program")
    return args


def main() -> int:
    table = tomllib.loads((ROOT / "findings/published.toml").read_text())
    args = parse_arguments(list(table))
    lines = ["| Bug | Faulty | Fixed | As expected |", "|---|---|---|---|"]
    all_expected = True
    for name in args.bugs or table:
        bug, cells, expected = table[name], [], True
        for side in ("faulty", "fixed"):
            if args.only not in (None, side):
                cells.append("not run")
                continue
            try:
                runs = run_side(name, bug, side, args)
            except (OSError, subprocess.CalledProcessError) as error:
                good, words = False, f"could not run: {error}"
            else:
                good, words = judge_faulty(runs, bug["symptoms"]) if side == "faulty" else judge_fixed(runs)
            cells.append(f"{bug[side]['server']}: {words}")
            expected &= good
        lines.append(f"| {name} | {' | '.join(cells)} | {'yes' if expected else '**no**'} |")
        all_expected &= expected
    summary = "\n".join(lines) + "\n"
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "summary.md").write_text(summary)
    print(summary, end="")
    return 0 if all_expected else 1


if __name__ == "__main__":
    sys.exit(main())
