from kiso_htcondor.observe.workloads import Account, parse


def facts(**sections):
    return parse({f"workload.{name}": text for name, text in sections.items()})


def test_accounts_with_their_groups_and_sudo():
    seen = facts(
        passwd="root:x:0:0::/root:/bin/bash\n+::::::\nann:x:1000:1000::/home/ann:/bin/sh\n"
        "ben:x:1001:100::/home/ben:/bin/sh\ncat:x:1002:1002::/:/usr/sbin/nologin\n",
        group="wheel:x:10:cid,ann\nusers:x:100:\nann:x:1000:\n",
        sudoers="%wheel\tALL=(ALL) ALL\n# ben ALL=(ALL) ALL\nroot, cat ALL = NOPASSWD: ALL\n",
    )
    assert seen.accounts == (
        Account("root", 0, 0, has_sudo=True),
        Account("ann", 1000, 1000, (10,), logs_in=True, has_sudo=True),
        Account("ben", 1001, 100, logs_in=True),
        Account("cat", 1002, 1002, has_sudo=True),
    )
    assert not seen.shares_folders


def test_paths_are_read_as_the_kernel_and_exportfs_escape_them():
    seen = facts(
        record='{"format": 1}',
        mounts="/dev/vda / ext4 rw 0 0\nsystemd-1 /srv/our\\040data autofs rw 0 0\n",
        exports="/srv/donn\\303\\251es\t10.0.0.3(rw,sync)\n",
    )
    assert seen.shares_folders
    assert seen.mounted == {"/srv/our data"}
    assert seen.exported == {("/srv/données", "10.0.0.3")}
