import subprocess
import sys


def test_reading_a_key_prints_nothing(tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    script = f"from kiso_htcondor.remote.ssh_keys import _load; assert _load({str(key)!r})"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
