from pathlib import Path

from kiso_htcondor.plan.docker_for_jobs import MACRO_FILE, SLOT_ACCOUNT
from plugins.module_utils.htcondor import accounts
from plugins.modules import htcondor_docker_for_jobs


def test_lines_of_passwd_that_name_no_account_are_ignored():
    passwd = (
        "\n+::::::\n+@staff\n-bob::::::\n+carol::1002:1002::/home/carol:/bin/sh\n  \nhalf:x:1003\n"
        "#dave:x:1001:1001::/home/dave:/bin/sh\nalice:x:1000:100:A,,,:/home/alice:/bin/bash"
    )
    assert list(accounts.token_holders(passwd)) == [("alice", 1000, 100, Path("/home/alice"))]


def test_the_plan_and_the_module_agree_on_who_may_call_docker():
    assert htcondor_docker_for_jobs.SLOT_ACCOUNT == SLOT_ACCOUNT
    assert str(htcondor_docker_for_jobs.GROUP_MACRO).endswith(MACRO_FILE)
