import pytest

from factmill.testing import Harness, comment, commit, issue, metric
from tests.fakes.llm import ScriptedLlm

SHA = "2a41d468e1835f1d5b87d90f13d28d598b4b0a9e"


@pytest.fixture
def llm():
    with ScriptedLlm() as server:
        yield server


@pytest.fixture(scope="session")
def shop_artifacts():
    done = {"status": "Done", "resolution": "Fixed", "fix_versions": ["Release 4.2.0"], "assignee": "grace"}
    return [
        issue(
            "PAY-12",
            "Checkout times out under load",
            "h3. Details\nAbove *300* orders a minute, checkout waits for a {{database}} connection and then fails.",
            timestamp="2026-03-02T09:00:00Z",
            updated="2026-09-01T00:00:00Z",
            metadata=done | {"priority": "Critical", "issue_type": "Bug", "resolved": "2026-03-03T16:00:00Z"},
        ),
        comment(
            "youtrack:PAY-12",
            1,
            "It happens because the fraud check holds its connection for the whole call.",
            timestamp="2026-03-02T11:00:00Z",
            author="grace",
        ),
        commit(SHA, "Raise the pool size to 64\n\nFixes PAY-12.", timestamp="2026-03-03T15:00:00Z", author="grace"),
        issue(
            "PAY-15",
            "Send refund receipts in the currency of the order",
            timestamp="2026-02-10T08:00:00Z",
            updated="2026-03-04T10:00:00Z",
            metadata=done | {"priority": "Minor", "issue_type": "Feature", "assignee": "ada"},
        ),
        issue(
            "PAY-20",
            "Invoices lack a tax number",
            timestamp="2026-03-05T08:00:00Z",
            metadata={"status": "Open", "priority": "Critical", "issue_type": "Bug", "author": "linus"},
        ),
        {"id": "shop!1", "source": "gitlab", "type": "merge_request", "content": "Add a sitemap", "status": "merged"},
        {"id": "shop!2", "source": "gitlab", "type": "merge_request", "content": "Add dark mode", "status": "opened"},
        metric("logins", "Login success rate: 98%", timestamp="2026-03-04T18:00:00Z"),
        {"id": "weekly", "source": "wiki", "content": "Login success rate: 91%", "timestamp": "2026-03-04T18:00:00Z"},
        {
            "id": "handbook/deploy.md",
            "source": "docs",
            "type": "document",
            "content": "# Handbook\n\nThis handbook is for everyone who runs the shop, by day or on call at night."
            "\n\n## Rolling back\n\nTo roll back a deployment, follow these steps:\n\n1. Freeze the pipeline.\n"
            "2. Restore the previous image.\n\n## Keys\n\nRotate the signing keys with this command:\n\n"
            "```\nshopctl rotate --keys[2] <all>\n```\n\n## Limits\n\nEach plan has its own quota:\n\n"
            "| Plan | Quota |\n| --- | --- |\n| Free | 10 |\n| Pro | 500 |",
        },
    ]


@pytest.fixture(scope="session")
def shop(shop_artifacts):
    """A Mill that tests only read. With no cache, none of them depends on what another has asked."""
    with Harness(cache={"enabled": False}) as harness:
        harness.send(*shop_artifacts)
        yield harness.mill
