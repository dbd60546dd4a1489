#!/usr/bin/env python3
"""Applies each patch to a copy of the last commit, and measures how often and how soon a run catches it.

    mutants/measure.py mutants/held-out/*.patch

The copy, its build and the runs go under target/mutants. Every run has a fresh seed.
"""

import argparse
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "mutants"
SOURCE = WORK / "source"
TEST = ["--nemesis", "all", "--time-limit", "60", "--stop-on-anomaly", "--until-invalid", "--json"]


@dataclass
class Outcome:
    name: str
    verdicts: list[str]
    kinds: list[str]
    seconds: float | None

    def row(self) -> str:
        if self.seconds is None:
            return f"| `{self.name}` | Missed: {', '.join(self.verdicts)} | | |"
        return f"| `{self.name}` | In run {len(self.verdicts)} | {self.seconds:.0f} s | {', '.join(self.kinds)} |"


def git(*args: str | Path) -> None:
    subprocess.run(["git", *args], cwd=SOURCE, check=True)


def check_out() -> None:
    SOURCE.mkdir(parents=True, exist_ok=True)
    git("init", "--quiet")
    git("fetch", "--quiet", ROOT, "HEAD")
    git("reset", "--quiet", "--hard", "FETCH_HEAD")


def build(patch: Path) -> Path:
    """Return the patched binary."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", WORK / "build")).resolve()
    git("apply", patch.resolve())
    try:
        command = ["cargo", "build", "--quiet", "--package", "workloads", "--target-dir", str(target)]
        subprocess.run(command, cwd=SOURCE, check=True)
    finally:
        git("checkout", "--quiet", ".")
    folder = WORK / patch.stem
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return Path(shutil.copy(target / "debug" / "shardquake", folder))


def hunt(binary: Path, runs: int) -> Outcome:
    command = [str(binary), *TEST, "--repeat", str(runs), "--out", str(binary.parent / "runs")]
    batch = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    binary.unlink()
    results = [run["results"] or {"verdict": "error"} for run in batch["runs"]]
    last = results[-1]
    kinds = list(dict.fromkeys(anomaly["kind"] for anomaly in last.get("anomalies", [])))
    seconds = min(last["anomaly_seconds"]) if kinds else None
    return Outcome(binary.parent.name, [result["verdict"] for result in results], kinds, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patches", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the most runs for each patch")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    args = parser.parse_args()

    check_out()
    # All are built first, so that no build takes processor time from a run.
    binaries = [build(patch) for patch in args.patches]
    print("| Mistake | Caught | Time into that run | Anomalies |\n|---|---|---|---|", flush=True)
    caught = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for outcome in pool.map(lambda binary: hunt(binary, args.runs), binaries):
            caught += outcome.seconds is not None
            print(outcome.row(), flush=True)
    print(f"\n{caught} of {len(binaries)} caught in at most {args.runs} runs")


if __name__ == "__main__":
    main()
