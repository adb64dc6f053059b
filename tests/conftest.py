import os

import pytest
from docker_kafka import docker_kafka, engine_answers
from hypothesis import settings
from kafka_users import Users
from local_kafka import local_kafka
from shops import live_shop

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")
# The brokers live too briefly for Java's optimising compiler to pay.
os.environ.setdefault("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The address of a real broker. Tests share it, so each needs topic and group names of its own."""
    if engine_answers():
        with docker_kafka() as address:
            yield address
    else:
        with local_kafka(tmp_path_factory.mktemp("kafka")) as broker:
            yield broker.address


@pytest.fixture
def users(kafka, tmp_path):
    return Users(kafka, tmp_path)


@pytest.fixture
def shop(tmp_path):
    with live_shop(tmp_path / "state") as opened:
        yield opened


def pytest_collection_modifyitems(items):
    """Files with a cluster mostly wait, so they go first, and do not run alone at the end."""
    waiting = {item.path for item in items if "kafka" in item.fixturenames}
    items.sort(key=lambda item: (item.path.name != "test_workers.py", item.path not in waiting))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA test was skipped, which fails the run when CI is set.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
