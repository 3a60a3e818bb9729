"""A small project with some of everything: code, documents, issues, commits, logs and chatter."""

from factmill.testing import comment, commit, issue

_NOW = {"timestamp": "2026-03-01T10:00:00Z"}


def file(path, text, kind="document", source="file"):
    title = path.rpartition("/")[2] if kind == "code" else text.partition("\n")[0].lstrip("# ")
    return {
        "id": f"shop/{path}",
        "source": source,
        "type": kind,
        "content": {"title": title, "description": text},
    } | _NOW


def _filler(name, lines):
    return f"def {name}(rows):\n" + "".join(f"    rows = step_{n}(rows, width={n * 7})\n" for n in range(lines))


REFUND = (
    '@audited\ndef issue_refund(order, amount):\n    """Refund a payment, in part or whole."""\n'
    + "".join(f"    if order.state == {n}:\n        raise Declined(order.reasons[{n}])\n" for n in range(8))
    + "    entry = post_to_ledger(order.account, -amount)\n    return Receipt(entry)"
)
LEDGER = "def post_to_ledger(account, delta):\n    account.balance += delta\n    return account.journal.append(delta)"
TRACE = (
    "java.lang.IllegalStateException: pool exhausted\n"
    + "".join(f"\tat com.shop.orders.Layer{n}.handle(Layer{n}.java:{n + 10})\n" for n in range(30))
    + "Caused by: java.net.SocketTimeoutException: connect timed out\n\tat com.shop.db.Pool.take(Pool.java:88)"
)
STEPS = [
    "Create a signing key under Settings, and copy it somewhere safe.",
    "Paste your endpoint's address, and tick the events that you need.",
    "Press Send sample, and check that your side replies with 200.",
]
ADVISORY = "CVE-2026-1188 lets an attacker forge a cookie and bypass the password check. Upgrade keylib to 3.2."
_ROUTINE = "The team went through the week's planning, agreed on owners for the open items, and moved the rest on. "
_TOPICS = ["Colours", "Spacing", "Wording", "Icons", "Fonts", "Margins", "Borders", "Tooltips", "Labels", "Shadows"]
_REMARKS = [
    "needs another look from design before the next sprint starts",
    "came up again in a call with a customer from Lisbon",
    "was postponed until the translations are back",
    "looks different on tablets held sideways",
    "should follow the new brand book",
]


def _chatter(project, subject):
    """Tickets that have the query's words, and nothing that its job needs."""
    return [
        issue(f"{project}-{n}", f"{topic} of the {subject}", f"{topic} of the {subject} {_REMARKS[n % 5]}.", **_NOW)
        for n, topic in enumerate(_TOPICS)
    ]


ARTIFACTS = [
    file(
        "src/payments.py",
        f"import decimal\nfrom shop.books import post_to_ledger\n\n\n"
        f"{_filler('tidy', 14)}\n\n{REFUND}\n\n\n{_filler('export', 20)}",
        "code",
    ),
    file("src/books.py", f"{_filler('close_year', 10)}\n\n{LEDGER}\n", "code"),
    *_chatter("UI", "refund payment button"),
    file(
        "docs/notifications.md",
        f"# Notifications\n\n{_ROUTINE * 3}\n\n"
        "## Set up webhooks\n\nWebhooks tell your server about orders as they happen."
        + "".join(f"\n\n## Step {n}\n\n{step} {'Take your time over this. ' * 3}" for n, step in enumerate(STEPS, 1)),
    ),
    *_chatter("WEB", "set up webhooks page"),
    issue("BUG-1", "Checkout is down", f"Since noon.\n\n{{code}}\n{TRACE}\n{{code}}\n\n{_ROUTINE * 4}", **_NOW),
    comment(
        "youtrack:BUG-1", 1, "12:01:07 ERROR checkout: no free connection\n12:01:09 WARN checkout: retrying", **_NOW
    ),
    *_chatter("CHK", "checkout error banner"),
    file("docs/platform.md", "# Platform\n\nThe gateway service publishes orders to a queue, which billing consumes."),
    file("wiki/Storage", "# Storage\n\nThe warehouse service keeps orders in its own database.", source="wiki"),
    commit("a1b2c3d", "Move orders from the nightly batch to the streaming pipeline", **_NOW),
    *_chatter("ORD", "orders overview"),
    file("notes/weekly.md", f"# Weekly notes\n\nThe login is next. {_ROUTINE * 14}\n\n{ADVISORY}\n\n{_ROUTINE * 9}"),
    *_chatter("LOG", "login security hint"),
]
