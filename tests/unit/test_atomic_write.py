import pytest

from kiso_htcondor.base.files import atomic_write


def test_the_old_file_stays_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "token"
    path.write_text("old")
    with atomic_write(path, mode=0o600) as file:
        file.write("é\r\n")
        file.flush()
        [draft] = set(tmp_path.iterdir()) - {path}
        assert (path.read_text(), draft.stat().st_mode & 0o777) == ("old", 0o600)
    assert path.read_bytes() == "é\r\n".encode()


def test_a_failure_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    def fail():
        with atomic_write(path) as file:
            file.write("new")
            raise KeyboardInterrupt

    path = tmp_path / "record"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
