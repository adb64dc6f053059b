"""requirements.lock agrees with pyproject.toml and with the installed libraries' own requirements."""

import re
import tomllib
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
GPU_LIBRARY = r"cuda-|nvidia-|triton$"


def read_pinned_versions():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    return {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins}


def read_direct_requirements():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    return [Requirement(line) for line in config["project"]["dependencies"]]


def find_unsatisfied(requirements):
    versions = read_pinned_versions()
    return [
        str(requirement)
        for requirement in requirements
        if (name := canonicalize_name(requirement.name)) not in versions or versions[name] not in requirement.specifier
    ]


def test_the_lock_file_satisfies_pyproject():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = [
        config["build-system"]["requires"],
        *config["project"]["optional-dependencies"].values(),
        *config["dependency-groups"].values(),
    ]
    requirements = read_direct_requirements() + [Requirement(line) for group in groups for line in group]
    assert find_unsatisfied(requirements) == [], "run scripts/lock"


def test_the_lock_file_pins_indirect_requirements():
    direct = [each for each in read_direct_requirements() if not each.marker or each.marker.evaluate()]
    indirect = [Requirement(line) for requirement in direct for line in requires(requirement.name) or []]
    applicable = [each for each in indirect if not each.marker or each.marker.evaluate()]
    assert find_unsatisfied(each for each in applicable if not re.match(GPU_LIBRARY, each.name)) == []


def test_the_lock_file_fits_any_index_and_any_pytorch_build():
    assert "://" not in (ROOT / "requirements.lock").read_text()
    for name, version in read_pinned_versions().items():
        assert re.fullmatch(r"\d[\w.]*", version), name  # exact, and without a local label such as +cpu
        assert not re.match(GPU_LIBRARY, name)
