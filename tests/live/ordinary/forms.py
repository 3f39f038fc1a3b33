"""Submit files as HTCondor's quick start and user's manual write them.

Each form has its folder's files, the lines between `log = log` and the end, and what the folder
must hold afterwards.
"""

from dataclasses import dataclass, field

PLAIN = "executable = job.sh\noutput = out\nerror = err\n"


@dataclass
class Form:
    lines: str
    script: str
    expected: dict
    files: dict = field(default_factory=lambda: {"in.txt": "data"})
    queue: str = "queue"


def reading(lines):
    return Form(f"{PLAIN}transfer_input_files = in.txt\n{lines}", "cat in.txt", {"out": "data"})


FORMS = {
    "no_transfer_lines": Form(
        PLAIN,
        "echo said; echo moaned >&2; echo made >new",
        {"out": "said", "err": "moaned", "new": "made"},
    ),
    "input_files": reading(""),
    "if_needed": reading("should_transfer_files = IF_NEEDED\nwhen_to_transfer_output = ON_EXIT"),
    "yes": reading("should_transfer_files = YES\nwhen_to_transfer_output = ON_EXIT"),
    "requests": reading("request_cpus = 1\nrequest_memory = 512M\nrequest_disk = 1G"),
    "getenv": Form(f"{PLAIN}getenv = true", "echo $COLOUR", {"out": "green"}),
    "environment": Form(
        f"{PLAIN}environment = \"A='x y'\"\narguments = \"one 'two three'\"",
        'echo "$A,$2"',
        {"out": "x y,two three"},
    ),
    "system_program": Form(
        "executable = /bin/echo\narguments = hi\noutput = out", "", {"out": "hi"}
    ),
    "input": Form(f"{PLAIN}input = in.txt", "cat", {"out": "data"}),
    "stream": Form(
        f"{PLAIN}input = in.txt\nstream_input = true\nstream_output = true\nstream_error = true",
        "cat; echo moaned >&2",
        {"out": "data", "err": "moaned"},
    ),
    "initialdir": Form(
        f"{PLAIN}initialdir = run$(Process)\ninput = in.txt\nlog = ../log",
        "cat",
        {"run0/out": "zero", "run1/out": "one"},
        {"run0/in.txt": "zero", "run1/in.txt": "one"},
        "queue 2",
    ),
    "queue_matching": Form(
        f"{PLAIN}transfer_input_files = $(file)\narguments = $(file)\noutput = $(file).out",
        'cat "$1"',
        {"a.dat.out": "first", "b.dat.out": "second"},
        {"a.dat": "first", "b.dat": "second"},
        "queue file matching files *.dat",
    ),
    "queue_from": Form(
        f"{PLAIN}arguments = $(word)\noutput = $(name).out",
        "echo $1",
        {"a.out": "first", "b.out": "second"},
        {"list.txt": "a, first\nb, second"},
        "queue name, word from list.txt",
    ),
    "late_materialization": Form(
        f"{PLAIN}arguments = $(word)\noutput = $(word).out\nmax_materialize = 1",
        "echo $1",
        {"x.out": "x", "y.out": "y"},
        queue="queue word in (x, y)",
    ),
    "folders": Form(
        f"{PLAIN}transfer_input_files = data\ntransfer_output_files = results",
        "mkdir -p results/deep; cp data/sub/in.txt results/deep/copy",
        {"results/deep/copy": "data"},
        {"data/sub/in.txt": "data"},
    ),
    "output_folder": Form(
        f"{PLAIN}output = logs/out", "echo said", {"logs/out": "said"}, {"logs/keep": ""}
    ),
    "remaps": Form(
        f"{PLAIN}should_transfer_files = YES\ntransfer_output_files = r.txt\n"
        'transfer_output_remaps = "r.txt = results/first.txt"',
        "echo made >r.txt",
        {"results/first.txt": "made"},
        {"results/keep": ""},
    ),
    "retries": Form(f"{PLAIN}max_retries = 2\njob_max_vacate_time = 30", "echo ok", {"out": "ok"}),
    "local": Form(f"{PLAIN}universe = local", "cat in.txt; id -un", {"out": "data\nalice"}),
    "scheduler": Form(f"{PLAIN}universe = scheduler", "cat in.txt; id -un", {"out": "data\nalice"}),
}
IN_PLACE = {
    "as_submitter": Form(PLAIN, "id -un; basename $PWD", {"out": "alice\nas_submitter"}),
    "never_transfer": Form(f"{PLAIN}should_transfer_files = NO", "cat in.txt", {"out": "data"}),
    "unnamed_input": Form(PLAIN, "cat in.txt", {"out": "data"}),
}
# A job on its own submit node sees no more than it would elsewhere.
APART = {
    "in_a_sandbox": Form(
        PLAIN, "id -un | cut -c1-11; test -e in.txt || echo apart", {"out": "condor-slot\napart"}
    ),
}


def script_that_submits(forms, folder, machine):
    """The files stay as written: the environment sends their jobs to `machine`."""
    lines = [f"export COLOUR=green _CONDOR_APPEND_REQ_VANILLA='Machine == \"{machine}\"'"]
    for name, form in forms.items():
        files = {
            **form.files,
            "job.sh": f"#!/bin/sh\n{form.script}",
            "job.sub": f"log = log\n{form.lines}\n{form.queue}",
        }
        lines.append(f"(mkdir -p {folder}/{name}; cd {folder}/{name}")
        for path, text in files.items():
            lines.append(f"mkdir -p $(dirname {path}); cat >{path} <<'END'\n{text}\nEND")
        lines.append("chmod +x job.sh; condor_submit job.sub)")
    return "\n".join(lines)
