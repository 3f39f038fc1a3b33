import pytest

from kiso_htcondor.doctor.bundle import redact


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("token eyJhbGc.eyJpc3M.c2ln-_x here", "token [token] here"),
        (f'<1.2.3.4:9618>#17#36#[Integrity="YES";]{"3b" * 32})', "<1.2.3.4:9618>#17#36#[secret])"),
        ("https://me:pw@example.org/x", "https://[login]@example.org/x"),
        ("AWS_SECRET = a b", "AWS_SECRET = [secret]"),
        ("SEC_TOKEN_ISSUER_KEY = kiso-htcondor", "SEC_TOKEN_ISSUER_KEY = kiso-htcondor"),
    ],
)
def test_secrets_are_taken_out(text, redacted):
    assert redact(text) == redacted
