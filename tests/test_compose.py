"""The container files repeat facts that live elsewhere. These tests keep the copies in step."""

import re
import tomllib
from pathlib import Path

from docker_kafka import IMAGE, image_variables
from local_kafka import ONE_NODE

ROOT = Path(__file__).parents[1]


def test_compose_runs_the_broker_that_the_tests_run():
    values = dict(re.findall(r"^ +(\w+): (.+)$", (ROOT / "docker-compose.yml").read_text(), re.MULTILINE))
    assert values["image"] == IMAGE
    assert image_variables(ONE_NODE).items() <= values.items()


def test_the_image_is_given_every_file_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {"pyproject.toml", "requirements.lock", project["project"]["readme"], *project["project"]["license-files"]}
    needed.update(project["tool"]["setuptools"]["package-dir"].values())
    assert set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == needed


def test_the_image_and_the_package_require_the_python_of_the_scripts():
    version = (ROOT / ".python-version").read_text().strip()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert (ROOT / "Dockerfile").read_text().startswith(f"FROM python:{version}-")
    assert project["project"]["requires-python"].startswith(f">={version},")
