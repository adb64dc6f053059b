"""Finds a JDK of the required version: on PATH, in JAVA_HOME, or where install_test_tools.py installs one."""

import os
import re
import shutil
import subprocess
from pathlib import Path

JAVA_VERSION = 25
DEBIAN_JDK_PACKAGE = f"openjdk-{JAVA_VERSION}-jdk-headless"
INSTALL_INSTRUCTIONS = (
    f"Debian 13 and Ubuntu: apt-get install {DEBIAN_JDK_PACKAGE} maven. macOS: brew install openjdk maven. "
    f"Elsewhere, Debian 12 included: install Temurin {JAVA_VERSION} or conda-forge's openjdk, and set JAVA_HOME."
)


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pcompanion"


def get_jdk_directory() -> Path:
    """The prefix of the JDK that is installed when the system has none."""
    return get_cache_directory() / f"openjdk-{JAVA_VERSION}"


def find_java_tool(name: str) -> str | None:
    """The path of `name`, such as javac, in the first JDK whose version is at least JAVA_VERSION."""
    prefixes = filter(None, [os.environ.get("JAVA_HOME"), get_jdk_directory()])
    for search_path in [None, *(Path(prefix, "bin") for prefix in prefixes)]:
        java = shutil.which("java", path=search_path)
        if java and _get_major_version(java) >= JAVA_VERSION and (tool := shutil.which(name, path=search_path)):
            return tool
    return None


def _get_major_version(java: str) -> int:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    return int(match[1]) if (match := re.search(r'version "(\d+)', banner)) else 0
