"""Several workers on a real broker."""

import re
import signal
import subprocess
import sys
from pathlib import Path

from programs import LISTENING, eventually, http
from reference import expected_counts
from shops import TENNIS, TENNIS_SALES, baskets

CAMPAIGN = Path(__file__).parents[1] / "scripts" / "fault_campaign.py"


def test_workers_share_the_partitions_and_each_answers_for_all(users):
    def owners():
        return [one["worker"].rpartition(":")[2] for one in users.status()["partitions"] if one["state"] == "working"]

    with users.worker("--list-length", 3, state="a") as a, users.worker(state="b") as b:
        users.send("catalog", TENNIS)
        users.send("clicks", TENNIS_SALES)
        eventually(lambda: sorted(owners()) == sorted([str(a.process.pid), str(b.process.pid)] * 2))
        lists = users.entries()
        assert {len(entries) for entries in lists.values()} == {3}
        for url in (worker.says(LISTENING)[1] for worker in (a, b)):
            for item, entries in lists.items():
                address, first = f"{url}/complements/{item}", entries[0][0]
                eventually(lambda: http(address)[0] == 200 and http(address)[1]["complements"][0]["item_id"] == first)  # noqa: B023
        status = users.status()
        assert (status["running"], status["products"], status["clock"]) == (2, 7, "2023-11-15")

        leader, other = (a, b) if owners()[0] == str(a.process.pid) else (b, a)
        leader.stop(signal.SIGKILL)
        users.send("catalog", [{"item_id": "kettle", "in_stock": False}])
        users.send("clicks", later := baskets(50, "grip", "tea"))
        after = users.entries()
        assert after["grip"][0] == ("tea", "tea", "bought_together") != lists["grip"][0]
        assert "kettle" not in {entry[0] for entries in after.values() for entry in entries}
        assert users.edges() == expected_counts(TENNIS_SALES + later)
        assert other.stop() == 0
        assert users.status()["running"] == 0  # it has left, and was not merely timed out


def test_a_short_fault_campaign_with_one_fault_of_each_kind():
    command = [sys.executable, CAMPAIGN, "--faults", "8", "--fine-tune-seconds", "600"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert len(set(re.findall(r"fault \d+: (\w+)", done.stderr))) == 7
    assert re.search(r"After 8 faults, .* 0 of \d+,\d+ edges and 0 of \d\d\d lists differ", done.stdout)
