"""Lays the source out in the given folder as it installs, for checkers that cannot follow `package-dir`."""

import shutil
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def copy_package(target: Path) -> None:
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["package-dir"]
    shutil.rmtree(target / "pcompanion", ignore_errors=True)
    for package, folder in sorted(folders.items()):
        place = target.joinpath(*package.split("."))
        shutil.copytree(ROOT / folder, place, ignore=shutil.ignore_patterns("__pycache__"))


if __name__ == "__main__":
    copy_package(Path(sys.argv[1]))
