"""Runs the commands of the Kubernetes jobs and of the nightly workflow on this machine, as three short parts each."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
SMALL = "--time-limit 2 --groups 1 --replicas 1 --concurrency 4 --rate 200"


def documents(path: str) -> list[Any]:
    return list(yaml.safe_load_all((ROOT / path).read_text()))


def start(command: list[str], variables: dict[str, str]) -> subprocess.Popen[bytes]:
    path = f"{ROOT / 'target/debug'}:{os.environ['PATH']}"
    return subprocess.Popen(command, cwd=ROOT, env={**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "", **variables})


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"{what}: found {found}, and wanted {wanted}")


def batch_in(folder: Path) -> Any:
    return json.loads((folder / "batch.json").read_text())["batch"]


def command_of(job: Any) -> list[str]:
    [container] = job["spec"]["template"]["spec"]["containers"]
    return [*container["command"], *container["args"]]


def kubernetes(night: Path) -> None:
    settings, _, job = documents("deploy/kubernetes/parts.yaml")
    count = job["spec"]["completions"]
    expect("PARTS", settings["data"]["PARTS"], str(count))
    flags = f"--workload append --nemesis none --seeds {count} {SMALL}"
    variables = {**settings["data"], "NIGHT": str(night), "FLAGS": flags}
    parts = [start(command_of(job), {**variables, "JOB_COMPLETION_INDEX": str(index)}) for index in range(count)]
    expect("the pods' exit codes", [part.wait() for part in parts], [0] * count)
    [merge] = documents("deploy/kubernetes/merge.yaml")
    expect("the merge's exit code", start(command_of(merge), variables).wait(), 0)
    expect("the merged runs", len(batch_in(night / "merged")["runs"]), count)


def step_of(job: Any, name: str) -> list[str]:
    [step] = [step for step in job["steps"] if step.get("id") == name]
    return ["bash", "-e", "-c", step["run"]]


def workflow(night: Path) -> None:
    """The budget lets each part start one run of each batch, so the merge must find that too little was tried."""
    [nightly] = documents(".github/workflows/nightly.yml")
    jobs = nightly["jobs"]
    numbers = jobs["parts"]["strategy"]["matrix"]["part"]
    variables = {"NIGHTLY_OUT": str(night), "NIGHTLY_FLAGS": f"--budget 1s {SMALL}", "PARTS": str(len(numbers))}
    parts = [start(step_of(jobs["parts"], "part"), {**variables, "PART": str(number)}) for number in numbers]
    expect("the parts' exit codes", [part.wait() for part in parts], [0] * len(numbers))
    expect("the merge's exit code", start(step_of(jobs["merge"], "merge"), variables).wait(), 2)
    for name in "matrix", "bugs":
        batch = batch_in(night / name)
        expect(f"the runs of {name}", len(batch["runs"]), len(numbers))
        expect(f"what {name} lacks", ["within the budget" in gap for gap in batch["gaps"]], [True])


with tempfile.TemporaryDirectory() as folder:
    kubernetes(Path(folder, "kubernetes"))
    workflow(Path(folder, "workflow"))
