import pytest

from kiso_htcondor.redaction import redact


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("token eyJhbGc.eyJpc3M.c2ln-_x here", "token [token] here"),
        (f'<1.2.3.4:9618>#17#36#[Integrity="YES";]{"3b" * 32})', "<1.2.3.4:9618>#17#36#[secret])"),
        ("https://me:pw@example.org/x", "https://[login]@example.org/x"),
        ("MY_KEY @=end\n a\n@ending\n b\n @end\nX = 1", "MY_KEY @=end\n[secret]\n @end\nX = 1"),
        ("startd.token@=x\r\na\r\n@X\r\nb\r\n@x\r\n", "startd.token@=x\r\n[secret]\n@x\r\n"),
        ("PASSWORD @=end\nnever\nclosed", "PASSWORD @=end\n[secret]\n"),
        ("ENV @=end\nA=1\nDB_PASSWORD=x\n@end", "ENV @=end\nA=1\nDB_PASSWORD=[secret]\n@end"),
        ("API_KEY = a \\\n  b\nX = 1", "API_KEY = [secret]\nX = 1"),
        ("API_KEY = \\\n  b\nX = 1", "API_KEY = [secret]\nX = 1"),
        ("https://ghp_abc@example.org/x", "https://[login]@example.org/x"),
        ("train --hf-token abc --epochs 3", "train --hf-token [secret] --epochs 3"),
        ("AWS_SECRET = a b", "AWS_SECRET = [secret]"),
        ("SEC_TOKEN_ISSUER_KEY = kiso-htcondor", "SEC_TOKEN_ISSUER_KEY = kiso-htcondor"),
    ],
)
def test_secrets_are_taken_out(text, redacted):
    assert redact(text) == redacted
