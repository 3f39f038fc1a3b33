import os
import pwd

import pytest

from kiso_htcondor.on_node.docker_refusals import main

OLD = "permission denied while trying to connect to the Docker daemon socket at unix:///var/run/docker.sock"
NEW = "permission denied while trying to connect to the docker API at unix:///var/run/docker.sock"


def refusal(folder, owner=None):
    owner = owner or pwd.getpwuid(os.getuid()).pw_name
    [message] = main([(owner, ["/dev/null", str(folder / "job.err")])])
    return message


@pytest.mark.parametrize("name", ["job.err", "job.err.000"])
@pytest.mark.parametrize("message", [OLD, NEW], ids=["old", "new"])
def test_only_dockers_words_are_taken_from_the_end_of_a_long_file(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"\xff" * 500_000 + f"docker: {message}: Head secret\n".encode())
    assert refusal(tmp_path) == message


def test_other_errors_a_pipe_and_an_unknown_owner_are_passed_over(tmp_path):
    os.mkfifo(tmp_path / "job.err")
    (tmp_path / "job.err.000").write_text("cat: data: Permission denied\n")
    assert refusal(tmp_path) is None
    assert refusal(tmp_path, "no-such-user") is None


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become the job's owner")
def test_a_file_that_the_owner_may_not_read_is_not_read(tmp_path):
    (tmp_path / "job.err").write_text(NEW)
    (tmp_path / "job.err").chmod(0o600)
    assert refusal(tmp_path, "nobody") is None
    assert os.geteuid() == 0
