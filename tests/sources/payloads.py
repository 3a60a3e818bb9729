"""Small payloads in each vendor's documented shape, and two exported tables."""

T0, T1, T2 = "2026-03-01T10:00:00Z", "2026-03-02T10:00:00Z", "2026-03-03T10:00:00Z"
MS0, MS1 = 1772359200000, 1772445600000
SHA = "a1" * 20
SITE = "https://gitlab.example.com/acme/pay"
PROJECT = {"path_with_namespace": "acme/pay", "web_url": SITE}
ADA = {"id": 1, "username": "ada"}
REPOSITORY = {"full_name": "acme/pay"}

ISSUES = (
    "Summary,Issue key,Issue id,Status,Created,Labels,Labels,Description,Inward issue link (Blocks),Comment\n"
    'Café is slow,PAY-12,1001,Open,2026-03-04,db,perf,"Say ""hi""\nagain",OPS-1,25/Mar/26 2:05 PM;ada;Seen\n'
    "Größe,PAY-13,1002,Done,2026-03-25,,,,,\n"
)
METRICS = "metric,value,unit,time\nLogins,98.5,%,2026-03-04 10:00\np99,1234.25,ms,2026-03-25 10:00\n"


def gitlab_event(kind, attributes=None, **more):
    return {"object_kind": kind, "project": PROJECT, "user": ADA, "object_attributes": attributes} | more


def gitlab_issue(iid=7, **more):
    text = {"iid": iid, "title": "Checkout times out", "description": "Under load.", "state": "opened"}
    rest = {"id": 100 + iid, "author": ADA, "labels": ["db"], "web_url": f"{SITE}/-/issues/{iid}"}
    return text | rest | {"created_at": T0, "updated_at": T0} | more


def gitlab_issue_event(**more):
    fields = {name: value for name, value in gitlab_issue().items() if name not in ("author", "web_url")}
    return gitlab_event("issue", fields | {"labels": [{"title": "db"}], "updated_at": "2026-03-02 10:00:00 UTC"} | more)


def gitlab_note(number=5, **more):
    fields = {"id": number, "body": "Seen again.", "author": ADA, "system": False, "noteable_type": "Issue"}
    return fields | {"created_at": T0, "updated_at": T0} | more


def gitlab_note_event(issue=None, **more):
    fields = {"id": 5, "note": "Seen again.", "noteable_type": "Issue", "created_at": T0, "updated_at": T0}
    return gitlab_event("note", fields | more, issue=issue or gitlab_issue())


def github_event(action, **objects):
    return {"action": action, "repository": REPOSITORY, "sender": {"login": "ada"}} | objects


def github_issue(**more):
    fields = {"number": 7, "title": "Checkout times out", "body": None, "state": "open", "user": {"login": "ada"}}
    return fields | {"html_url": "https://github.com/acme/pay/issues/7", "created_at": T0, "updated_at": T0} | more


def github_comment():
    url = "https://github.com/acme/pay/issues/7#issuecomment-5"
    return {
        "id": 5,
        "body": "Seen again.",
        "user": {"login": "ada"},
        "html_url": url,
        "created_at": T0,
        "updated_at": T0,
    }


def youtrack_issue(number=12, **more):
    state = {"$type": "StateIssueCustomField", "name": "Stage", "value": {"name": "Open"}}
    depends = {"sourceToTarget": "is required for", "targetToSource": "depends on"}
    return {
        "$type": "Issue",
        "idReadable": f"PAY-{number}",
        "summary": f"Problem {number}",
        "description": "Under load.",
        "created": MS0,
        "updated": MS0,
        "reporter": {"login": "ada"},
        "tags": [],
        "customFields": [
            state,
            {"name": "Fix versions", "value": [{"name": "4.2"}]},
            {"name": "Story points", "value": 3},
        ],
        "links": [{"direction": "INWARD", "linkType": depends, "issues": [{"idReadable": "OPS-1"}]}],
    } | more


def youtrack_event(event, **more):
    issue = {"id": "2-1", "numberInProject": 12, "summary": "Problem 12", "project": {"shortName": "PAY"}}
    return {"event": event, "timestamp": T2} | issue | more


def jira_issue(**fields):
    link = {"type": {"inward": "is blocked by", "outward": "blocks"}, "inwardIssue": {"key": "OPS-1"}}
    own = {
        "summary": "Checkout times out",
        "description": "Under load.",
        "status": {"name": "Open"},
        "issuelinks": [link],
    }
    return {"key": "PAY-12", "fields": own | {"created": "2026-03-01T11:00:00.000+0100", "updated": T0} | fields}


def jira_comment(**more):
    return {"id": "5", "body": "Seen again.", "author": {"displayName": "Ada"}, "created": T0, "updated": T0} | more


def alerts(status, ends="0001-01-01T00:00:00Z", instance="db1"):
    labels = {"alertname": "DiskFull", "instance": instance}
    alert = {
        "status": status,
        "labels": labels,
        "annotations": {"summary": "Disk full"},
        "startsAt": T0,
        "endsAt": ends,
    }
    return {"receiver": "ops", "status": status, "alerts": [alert]}


def change(op, row, time=MS0):
    origin = {"connector": "postgresql", "db": "shop", "schema": "public", "table": "orders", "ts_ms": time}
    return {"op": op, "source": origin, "before": row if op == "d" else None, "after": None if op == "d" else row}


_RUN = {"id": 31, "ref": "main", "sha": SHA, "status": "failed", "created_at": T0}
_PUSHED = [{"id": SHA, "message": "Fix it\n", "timestamp": T0, "author": {"name": "Ada"}}]
_MERGE = gitlab_issue(source_branch="fix", web_url=f"{SITE}/-/merge_requests/7")
_PULL = github_issue(head={"ref": "fix"}, merged_at=T1)
_WORKFLOW = {"id": 31, "name": "CI", "head_sha": SHA, "status": "completed", "conclusion": "failure", "created_at": T0}
_WORKFLOW |= {"html_url": "https://github.com/acme/pay/actions/runs/31"}
_RELEASE = {"tag_name": "v1", "name": "One", "body": "Notes", "html_url": "https://github.com/acme/pay/releases/tag/v1"}
_WIKI = {"slug": "home", "title": "Home", "content": "Hello", "format": "markdown"}

# By ref: an object's webhook, and the same object from the API.
TWINS = {
    "gitlab:acme/pay#7": (gitlab_issue_event(), gitlab_issue()),
    "gitlab:acme/pay!7": (gitlab_event("merge_request", _MERGE), _MERGE),
    "gitlab:acme/pay#7/comment-5": (gitlab_note_event(), gitlab_note(parent="gitlab:acme/pay#7")),
    f"gitlab:{SHA}": (
        gitlab_event("push", ref="refs/heads/main", commits=_PUSHED),
        {"id": SHA, "short_id": "a1a1", "title": "Fix it", "message": "Fix it", "committed_date": T0},
    ),
    "gitlab:acme/pay/pipeline-31": (
        gitlab_event("pipeline", _RUN | {"variables": [{"key": "PASSWORD", "value": "hunter2"}]}),
        _RUN | {"source": "push", "web_url": f"{SITE}/-/pipelines/31"},
    ),
    "gitlab:acme/pay/job-9": (
        gitlab_event("build", build_id=9, build_name="test", build_status="failed", ref="main"),
        _RUN | {"id": 9, "name": "test", "stage": "test", "pipeline": {"id": 31}, "web_url": f"{SITE}/-/jobs/9"},
    ),
    "gitlab:acme/pay/deployment-31": (
        gitlab_event("deployment", deployment_id=31, environment="live", status="failed", ref="main"),
        _RUN | {"environment": {"name": "live"}, "deployable": {"web_url": f"{SITE}/-/jobs/9"}},
    ),
    "gitlab:acme/pay/tag-v1": (
        gitlab_event("tag_push", ref="refs/tags/v1", after=SHA),
        {"name": "v1", "target": SHA, "commit": {"id": SHA, "web_url": f"{SITE}/-/commit/{SHA}"}},
    ),
    "gitlab:acme/pay/release-v1": (
        gitlab_event("release", tag="v1", name="One", description="Notes"),
        {"tag_name": "v1", "name": "One", "description": "Notes", "_links": {"self": f"{SITE}/-/releases/v1"}},
    ),
    "gitlab:acme/pay/wiki-home": (gitlab_event("wiki_page", _WIKI), _WIKI | {"project": "acme/pay"}),
    "github:acme/pay#7": (github_event("opened", issue=github_issue()), github_issue()),
    "github:acme/pay#8": (github_event("closed", pull_request=_PULL | {"number": 8}), _PULL | {"number": 8}),
    "github:acme/pay#7/comment-5": (
        github_event("created", issue=github_issue(), comment=github_comment()),
        github_comment(),
    ),
    f"github:{SHA}": (
        {"ref": "refs/heads/main", "commits": _PUSHED, "repository": REPOSITORY, "pusher": {}},
        {"sha": SHA, "commit": {"message": "Fix it"}, "html_url": f"https://github.com/acme/pay/commit/{SHA}"},
    ),
    "github:acme/pay/pipeline-31": (
        github_event("completed", workflow_run=_WORKFLOW),
        {"total_count": 1, "workflow_runs": [_WORKFLOW | {"workflow_id": 2}]},
    ),
    "github:acme/pay/job-31": (github_event("completed", workflow_job=_WORKFLOW), _WORKFLOW | {"run_id": 2}),
    "github:acme/pay/release-v1": (github_event("published", release=_RELEASE), _RELEASE),
    "youtrack:PAY-12": (youtrack_event("issueCreated", description="Under load.", created=MS0), youtrack_issue()),
    "youtrack:PAY-12/comment-4-1": (
        youtrack_event("commentAdded", comments=[{"id": "4-1", "text": "Seen again.", "created": MS0}]),
        {"$type": "IssueComment", "id": "4-1", "text": "Seen again.", "issue": {"idReadable": "PAY-12"}},
    ),
    "jira:PAY-12": (
        {"webhookEvent": "jira:issue_created", "issue": jira_issue()},
        {"isLast": True, "issues": [jira_issue()]},
    ),
    "jira:PAY-12/comment-5": (
        {"webhookEvent": "comment_created", "issue": jira_issue(), "comment": jira_comment()},
        jira_comment(parent="jira:PAY-12"),
    ),
}
