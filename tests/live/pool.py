"""What live tests do with a pool: run our command, submit jobs, and ask HTCondor."""

import itertools
import json

from tests.live.lab import USER, wait_until

MANAGER, SUBMIT, EXECUTE = "central-manager", "submit", "execute"
_NFTABLES = """flush ruleset
table inet site {
  chain in { type filter hook input priority 0; policy drop
    ct state established,related accept; iif lo accept; tcp dport 22 accept; }
}
"""
_numbers = itertools.count(1)


def entries(**keys):
    """The three kinds, each on its own label, with further keys for `manager`, `submit`, ..."""
    kinds = {"manager": MANAGER, "submit": SUBMIT, "execute": EXECUTE}
    return [{"kind": kind, "labels": [kind], **keys.get(name, {})} for name, kind in kinds.items()]


def turn_on_nftables(node):
    """Only SSH gets in."""
    node.write("/etc/nftables.conf", _NFTABLES)
    node.run("systemctl enable --now nftables")


def command(lab, *arguments, status=0, **options):
    """Run our command with --json. Return its document, with standard error under "stderr"."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    result = lab.cli(*arguments[:end], "--json", *arguments[end:], **options)
    assert "Traceback" not in result.stderr, result.stderr
    document = json.loads(result.stdout or "{}")
    told = document.get("findings") or document.get("problems") or result.stdout
    assert result.returncode == status, f"{result.stderr}\n{told}"
    return {**document, "stderr": result.stderr}


def up(lab, *arguments, status=0, **options):
    report = command(lab, "up", *arguments, status=status, **options)
    assert report["ready"] is (status == 0)
    return report


def changed(report):
    return {node["address"]: node["changes"] for node in report["nodes"] if node["changes"]}


def causes(report):
    return {finding["address"]: finding["cause"] for finding in report["findings"]}


def value(node, knob, daemon=None):
    option = f"-{daemon}" if daemon else ""
    return node.run(f"condor_config_val {option} {knob}", check=False).stdout.strip()


def listed(manager, daemon="startd"):
    query = f"condor_status -{daemon} -af Machine"
    if daemon == "startd":  # its own ad follows its slots' by a second or two
        query += "; condor_status -af Machine"
    return set(manager.run(query, check=False).stdout.split())


def negotiate(manager):
    """Wait for a whole negotiation cycle, after which a job that is idle has been passed over."""

    def cycles():
        log = manager.run("cat $(condor_config_val NEGOTIATOR_LOG)").stdout
        return log.count("Finished Negotiation Cycle")

    before = cycles()
    wait_until(lambda: cycles() >= before + 2, 150)


def daemon_ids(node):
    """The master and its children of HTCondor's own; theirs come and go with each query."""
    children = "pgrep -P $master condor_"
    return node.run(f"master=$(pgrep -o condor_master); echo $master; {children}").stdout


def snapshot(node):
    """Every file of ours with its time, and the daemons' process ids."""
    paths = "/etc/condor /var/lib/kiso-htcondor /home/*/.condor"
    files = node.run(f"find {paths} -type f -printf '%p %T@ %i\\n' | sort", check=False).stdout
    return files, daemon_ids(node)


class Job:
    def __init__(self, node, description, user=USER):
        self.node, self.user, self.name = node, user, f"job{next(_numbers)}"
        text = (
            "executable = /bin/sh\ntransfer_executable = false\nshould_transfer_files = yes\n"
            f"log = {self.name}.log\noutput = {self.name}.out\nrequest_memory = 32\n"
            f"{description}\nqueue\n"
        )
        self.id = node.run("condor_submit -terse -", user=user, stdin=text).stdout.split()[0]

    @classmethod
    def shell(cls, node, script, *, on=None, user=USER, more=""):
        where = f'requirements = Machine == "{on}"' if on else ""
        return cls(node, f"arguments = \"-c '{script}'\"\n{where}\n{more}", user)

    @classmethod
    def running(cls, node, worker, more=""):
        """A job that runs on `worker` until `let_finish`."""
        flag = f"/run/finish{next(_numbers)}"
        script = f"while [ ! -e {flag} ]; do sleep 0.2; done; echo finished"
        job = cls.shell(node, script, on=worker.hostname, more=more)
        job.let_finish = lambda: worker.run(f"touch {flag}")
        wait_until(lambda: "Job executing" in job.log())
        return job

    def get(self, attribute):
        return self.node.run(f"condor_q {self.id} -af {attribute}", check=False).stdout.strip()

    def log(self):
        return self.node.run(f"cat {self.name}.log", user=self.user).stdout

    def output(self):
        self.node.run(
            f"condor_wait -wait 100 {self.name}.log || cat {self.name}.log >&2", user=self.user
        )
        assert "Normal termination" in self.log(), self.log()
        return self.node.run(f"cat {self.name}.out", user=self.user).stdout.strip()

    def finishes_undisturbed(self):
        self.let_finish()
        return self.output() == "finished" and self.log().count("Job executing") == 1
