"""Installs the exact versions that the published bugs need, each in a folder of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def command(source: str, package: str, version: str, home: Path) -> list[str | Path]:
    match source:
        case "conda":
            options = ["--quiet", "--yes", "--channel", "conda-forge"]
            return ["micromamba", "create", *options, "--prefix", home, f"{package}={version}"]
        case "pypi":
            return [sys.executable, "-m", "pip", "install", "--quiet", "--target", home, f"{package}=={version}"]
        case "debian":
            return [ROOT / ".ci/install", "debian", version, package, home]
    raise ValueError(f"there is no source {source!r}, only conda, pypi and debian")


def install(server: str, folder: Path) -> Path:
    """Takes a source, a package and a version, as in `conda etcd 3.4.3`. For Debian the version is a release."""
    source, package, version = server.split()
    home = folder / f"{package}-{version}"
    # An installation that was interrupted leaves a folder too.
    finished = folder / f"{package}-{version}.installed"
    if not finished.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(home, ignore_errors=True)
        subprocess.run(command(source, package, version, home), check=True)
        finished.touch()
    return home
