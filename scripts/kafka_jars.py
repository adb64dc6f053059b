"""Apache Kafka's jars, fetched once with Maven into the user's cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from java_tools import INSTALL_INSTRUCTIONS, JAVA_VERSION, find_java_tool, get_cache_directory

# 4.3 and 4.4.0 can leave a transaction open after a restart (KAFKA-20734).
KAFKA_VERSION = os.environ.get("KAFKA_VERSION", "4.2.2")
BROKER = "kafka_2.13"
POM = f"""
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>pcompanion</groupId><artifactId>broker</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>{{artifact}}</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class BrokerError(Exception):
    """The broker cannot run, and the message says why."""


def missing_tools(artifact: str = BROKER) -> list[str]:
    """What must be installed before the jars can be fetched and run."""
    missing = []
    if not find_java_tool("java"):
        missing.append(f"Java {JAVA_VERSION} or later")
    if not _folder(artifact).exists() and not shutil.which("mvn"):
        missing.append("Maven")
    return missing


def class_path(artifact: str = BROKER) -> str:
    if missing := missing_tools(artifact):
        raise BrokerError(f"Kafka needs {' and '.join(missing)} on the PATH. {INSTALL_INSTRUCTIONS}")
    if not _folder(artifact).exists():
        _fetch(artifact, _folder(artifact))
    return str(_folder(artifact) / "*")


def _folder(artifact: str) -> Path:
    return get_cache_directory() / f"{artifact}-{KAFKA_VERSION}"


def _fetch(artifact: str, folder: Path) -> None:
    """The folder appears by one rename, so an interrupted fetch leaves nothing that looks complete."""
    print(f"Fetching Kafka {KAFKA_VERSION} into {folder}", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as project:
        Path(project, "pom.xml").write_text(POM.format(artifact=artifact))
        command = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        maven = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if maven.returncode:
            raise BrokerError(f"Maven could not fetch Kafka:\n{maven.stdout}{maven.stderr}")
        try:
            Path(project, "jars").rename(folder)
        except OSError:
            if not folder.exists():  # else another process finished first
                raise
