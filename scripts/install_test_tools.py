"""Makes sure that the tests have Java and Maven for their brokers, Chromium and curl; installs them where it may."""

import os
import shutil
import subprocess
import sys

from java_tools import DEBIAN_JDK_PACKAGE, INSTALL_INSTRUCTIONS, JAVA_VERSION, find_java_tool, get_jdk_directory
from kafka_jars import missing_tools

CHROMIUM = ("chromium", "chromium-browser", "google-chrome")  # its names on the PATH
CONDA_CLIENTS = ("micromamba", "mamba", "conda")


def list_missing_packages() -> list[str]:
    """Debian's names of the missing tools, other than Java."""
    packages = ["maven"] if "Maven" in missing_tools() else []
    return packages + [names[0] for names in (CHROMIUM, ("curl",)) if not any(map(shutil.which, names))]


def install_debian_packages(packages: list[str]) -> None:
    if packages and shutil.which("apt-get") and os.geteuid() == 0:
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for arguments in (["update"], ["install", "--yes", "--no-install-recommends", *packages]):
            subprocess.run(["apt-get", *arguments], env=environment, stdout=sys.stderr)


def install_java() -> None:
    """Debian 12 has no package of JAVA_VERSION, so conda-forge is the second source."""
    install_debian_packages([DEBIAN_JDK_PACKAGE])
    if not find_java_tool("java") and (client := next(filter(shutil.which, CONDA_CLIENTS), None)):
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        command = [client, "create", *options, "--prefix", str(get_jdk_directory()), f"openjdk={JAVA_VERSION}"]
        subprocess.run(command, stdout=sys.stderr)


def main() -> None:
    if not find_java_tool("java"):
        install_java()
    if not find_java_tool("java"):
        sys.exit(f"The tests need Java {JAVA_VERSION} or later. {INSTALL_INSTRUCTIONS}")
    install_debian_packages(list_missing_packages())
    if packages := list_missing_packages():
        sys.exit(f"The tests need Maven, Chromium and curl. On Debian: apt-get install {' '.join(packages)}")


if __name__ == "__main__":
    main()
