"""Let root's HTCondor tools take machine names that have no dot.

HTCondor's tools refuse such a name whatever DNS or /etc/hosts say, unless they can add a domain,
and then it matches no ad. So a script ahead of them on root's PATH asks for the machine otherwise.
"""

from __future__ import annotations

import os
from pathlib import Path

from .changes import Changes

SCRIPT = Path("/usr/local/libexec/kiso-htcondor-names")
FOLDER = Path("/usr/local/sbin")
TOOLS = ("status", "drain", "vacate", "reconfig", "restart", "off", "on")
TEXT = r"""#!/bin/sh
# Written by kiso-htcondor. Runs HTCondor's own tool, which takes no machine name without a dot.
tool=${0##*/} machines= slots= previous=
real() { program=$(PATH=/usr/sbin:/usr/bin command -v "$1") && shift && "$program" "$@"; }
ask() { real condor_status -constraint "Machine == \"${1##*@}\"" -limit 1 -af "$2"; }
in_pool() {
    case $1 in '' | *[!a-zA-Z0-9_.@-]* | -*) return 1 ;; esac
    grep -qsF "\"machine\": \"${1##*@}\"" /var/lib/kiso-htcondor/pool.json
}
for word do
    shift
    if in_pool "$word"; then
        case $tool:$previous:$word in
        condor_status:-di*) found=$(ask "$word" MyAddress) word=${found:-$word} ;;
        condor_status:*@* | condor_drain:*@*) ;;
        condor_drain:*) found=$(ask "$word" Name) word=${found:-$word} ;;
        condor_vacate:*@*) slots="$slots $word" previous= && continue ;;
        *)
            machines="${machines:+$machines || }Machine == \"${word##*@}\"" previous=
            continue
            ;;
        esac
    fi
    [ "$previous" != -name ] || set -- "$@" -name
    [ "$word" = -name ] || set -- "$@" "$word"
    previous=$word
done
# The collector of 23.9 cannot locate a slot, so its own startd is asked.
for slot in $slots; do
    real "$tool" -pool "$(ask "$slot" MyAddress)" "$@" "$slot" || exit
done
[ -z "$slots" ] || [ -n "$machines" ] || exit 0
[ -z "$machines" ] || set -- -constraint "$machines" "$@"
exec "$(PATH=/usr/sbin:/usr/bin command -v "$tool")" "$@"
"""


def set_short_names(changes: Changes, wanted: bool) -> None:
    """Programs of the user's own at those paths stay."""
    links = [FOLDER / f"condor_{tool}" for tool in TOOLS]
    if not wanted:
        script = os.path.realpath(SCRIPT)
        changes.remove(*(link for link in links if os.path.realpath(link) == script), SCRIPT)
        return
    changes.write(SCRIPT, TEXT, 0o755)
    for link in links:
        if not os.path.lexists(link) and changes.announce(f"link {link} to {SCRIPT}"):
            FOLDER.mkdir(exist_ok=True)
            link.symlink_to(SCRIPT)
