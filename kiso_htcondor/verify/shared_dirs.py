"""Proof that the shared folders work: each node that mounts them hears from the server."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.plan.sharing import NFS_PORT, Seen, outermost, shares
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each

# Asking for the file system's size reaches the server, and needs no right to the folder.
_ASK = """
for try in 1 2 3; do
    said=$(timeout -s KILL 40 stat -f -c %T {folder}/. 2>&1) && [ "$said" = nfs ] && exit 0
    [ -n "$said" ] || break
    sleep 1
done
echo "${{said:-no answer}}"
journalctl -q -o cat -n 20 -u "$(systemd-escape -p --suffix=mount {folder})" | grep nfs | tail -n 1
exit 1
"""


def check_shared_dirs(
    live: LivePool, pool: Pool, seen: Seen, members: Sequence[Member]
) -> list[Finding]:
    names = {member.name for member in members}
    pairs = [
        (share.exporter, client)
        for share in shares(pool, seen)
        for client in share.clients
        if {share.exporter.name, client.name} <= names
    ]

    def check(pair: tuple[Member, Member]) -> None:
        exporter, client = pair
        for folder in outermost(client):
            script = _ASK.format(folder=shlex.quote(folder))
            answer = live.host(client).run(script, timeout=150)
            if answer.status:
                raise StepError(
                    f"it cannot use the shared folder {folder} of {exporter.name}",
                    f"Let it reach TCP {NFS_PORT} on {exporter.name}, see `exportfs -v` and "
                    "`systemctl status nfs-server` there, then run `kiso-htcondor up`.",
                    answer.text,
                    code="folder_unusable",
                )

    outcomes = for_each(pairs, check)
    return [error.about(client.node) for (_, client), error in outcomes if error]
