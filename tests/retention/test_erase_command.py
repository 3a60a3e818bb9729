"""What `factmill erase` says, asks and refuses."""

import json

import pytest

from factmill import UsageError
from factmill.testing import commit, issue
from tests.retention.leak import (
    DATA,
    LEAK,
    live,
    open_mill,
)
from tests.support import factmill, json_lines


def test_the_command_says_whose_text_stays_and_which_refs_it_does_not_know():
    factmill("ingest", "-", stdin=json_lines([commit("a1", "Gateway uses mTLS"), issue("OPS-2", "gateway uses mTLS")]))

    done = factmill("erase", "GitLab:a1", "gitlab:typo", status=3)

    assert done.stdout.splitlines() == [
        "Erased 1 artifact in the scope 'default'.",
        "The text of gitlab:a1 stays, because youtrack:OPS-2 has it too.",
    ]
    assert "No artifact gitlab:typo is stored in the scope 'default'" in done.stderr
    with open_mill(data=".factmill") as mill:
        assert [artifact.ref for artifact in mill.artifacts()] == ["gitlab:a1", "youtrack:OPS-2"]


def test_a_tenant_is_erased_only_if_the_command_line_names_it_and_the_user_agrees():
    erase = ("erase", "--everything", "--data", DATA)
    with open_mill(scope="acme") as mill:
        mill.ingest([LEAK])

        assumed = factmill(*erase, "--yes", env={"FACTMILL_SCOPE": "acme"}, status=2)
        unanswered = factmill(*erase, "--scope", "acme", status=1)
        assert "needs --scope NAME on the command line" in assumed.stderr
        assert "of the scope 'acme' in data for good?" in unanswered.stderr
        assert live(mill) == ["youtrack:PAY-1"]

        agreed = factmill(*erase, "--scope", "acme", "--json", stdin=b"y\n")

        assert (json.loads(agreed.stdout)["erased"], live(mill)) == (1, [])


@pytest.mark.parametrize(
    ("refs", "options", "message"),
    [
        ([], {}, "name the refs"),
        (["PAY-1"], {}, "is not a ref"),
        ([], {"everything": True}, "name the scope"),
        (["youtrack:PAY-1"], {"everything": True, "scope": "acme"}, "not both"),
    ],
)
def test_a_wrong_request_is_refused_before_a_store_is_made(refs, options, message):
    with open_mill() as mill, pytest.raises(UsageError, match=message):
        mill.erase(*refs, **options)

    assert not DATA.exists()
