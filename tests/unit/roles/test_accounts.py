import runpy
from pathlib import Path

from kiso_htcondor.bundled import ROLES

accounts = runpy.run_path(ROLES / "htcondor_configure/module_utils/htcondor_accounts.py")


def test_lines_of_passwd_that_name_no_account_are_ignored():
    passwd = (
        "\n+::::::\n+@staff\n-bob::::::\n+carol::1002:1002::/home/carol:/bin/sh\n  \nhalf:x:1003\n"
        "#dave:x:1001:1001::/home/dave:/bin/sh\nalice:x:1000:100:A,,,:/home/alice:/bin/bash"
    )
    assert list(accounts["token_holders"](passwd)) == [("alice", 1000, 100, Path("/home/alice"))]
