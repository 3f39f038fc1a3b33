"""The manager's record names the nodes, whatever their order in the file."""

import shutil

import pytest

from tests.live.pool import EXECUTE, MANAGER, SUBMIT, command, entries, up


def names(report):
    return {node["address"]: node["name"] for node in report["nodes"]}


@pytest.mark.long
def test_a_wiped_laptop_with_a_reordered_file_has_the_same_names(pool):
    before = command(pool.lab, "status")
    reordered = {pool.second: [EXECUTE], pool.first: [EXECUTE], pool.manager: [MANAGER, SUBMIT]}
    pool.lab.write_experiment(reordered, entries())
    shutil.rmtree(pool.lab.home / "state")

    assert names(command(pool.lab, "status")) == names(before)
    assert (
        pool.lab.cli("ssh", names(before)[pool.first.address], "--", "hostname").stdout == "first\n"
    )
    report = up(pool.lab)

    assert (names(report), report["changed"]) == (names(before), False)
    assert report["pools"][0]["name"] == before["pools"][0]["name"]
    record = pool.manager.run("cat /var/lib/kiso-htcondor/pool.json").stdout
    assert f'"name": "{report["pools"][0]["name"]}"' in record
