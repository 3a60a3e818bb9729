"""Reading a git repository's log, as one artifact for each commit."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from factmill.errors import FactmillError
from factmill.processors.messages import to_json
from factmill.processors.vendors.drafts import deletion
from factmill.sources.chunks import CHUNK
from factmill.sources.payload import Payload
from factmill.sources.stored import StoredVersion
from factmill.text.vocabulary import FULL_SHA

_FORMAT = "%H%n%P%n%at%n%aN%n%B"
# The groups leave out any user name or token in a remote's address.
_REMOTE = re.compile(
    r"(?:(?P<web>https?)://(?:[^/]*@)?(?P<site>[^/@]+)/"
    r"|(?:(?:ssh|git)://(?:[^/]*@)?|[^/@]+@)(?P<host>[\w.-]+)(?::\d+/|[:/]))"
    r"/?(?P<project>[^?#]+?)(?:\.git)?/?"
)


def is_repository(path: Path) -> bool:
    """Tell whether a folder is a git repository, with a work tree or bare."""
    return (path / ".git").exists() or ((path / "HEAD").is_file() and (path / "objects").is_dir())


def read_commits(
    path: Path, stored_commits: Mapping[str, StoredVersion], again: bool = False
) -> Iterator[Payload | None]:
    """Yield the history of the branch that is checked out, with None for each commit that is already stored.

    With `again`, those are yielded too. Then come the deletions of stored commits that an amend, a rebase or a reset
    has left behind.
    """
    project, site = _project(path)
    missing = {sha for sha, stored in stored_commits.items() if stored.type and stored.project == project}
    for entry in _log(path):
        sha, parents, time, author, message = entry.decode(errors="replace").split("\n", 4)
        if sha in missing:
            missing.remove(sha)
            if not again:
                yield None
                continue
        commit = {
            "id": sha,
            "source": "git",
            "type": "commit",
            "content": {"message": message.strip() or "(no message)"},
            "timestamp": int(time) if time.isdigit() else None,
            "url": site and f"{site}/{project}/commit/{sha}",
            "metadata": {"project": project, "author": author, "merge": " " in parents},
        }
        yield Payload(to_json(commit), _origin(path, sha))
    for sha in _abandoned(path, missing):
        yield Payload(to_json(deletion("git", sha)), _origin(path, sha))


def _origin(path: Path, sha: str) -> str:
    return f"{path}@{sha}".encode(errors="replace").decode()


def _abandoned(path: Path, shas: set[str]) -> list[str]:
    """Return the commits that no branch or tag leads to. One that this clone never had may just be newer than it."""
    if not shas or _git_output(path, "rev-parse", "--is-shallow-repository") != ["false"]:
        return []
    wanted = "".join(f"{sha}\n" for sha in shas if FULL_SHA.fullmatch(sha))
    arguments = ("--ignore-missing", "--stdin", "--not", "--branches", "--tags", "--remotes", "HEAD", "--")
    return sorted(shas.intersection(_git_output(path, "rev-list", *arguments, stdin_text=wanted)))


def _git_output(path: Path, *arguments: str, stdin_text: str = "") -> list[str]:
    with _git(path, *arguments, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as git:
        output, _ = git.communicate(stdin_text.encode())
    return output.decode(errors="replace").split()


def _project(path: Path) -> tuple[str, str | None]:
    """Return the project's name and its host's address, from the remote `origin` if there is one."""
    with _git(path, "config", "--get", "remote.origin.url", stderr=subprocess.DEVNULL) as git:
        output, _ = git.communicate()
    remote = _REMOTE.fullmatch(output.decode(errors="replace").strip())
    if remote:
        scheme = remote["web"] or "https"
        host = remote["site"] or remote["host"]
        return remote["project"], f"{scheme}://{host}"
    return path.resolve().name.removesuffix(".git").encode(errors="replace").decode(), None


def _log(path: Path) -> Iterator[bytes]:
    arguments = ("log", "-z", "--no-show-signature", "--encoding=UTF-8", f"--format={_FORMAT}", "--ignore-missing")
    with tempfile.TemporaryFile() as stderr:
        with _git(path, *arguments, "HEAD", "--", stderr=stderr.fileno()) as git:
            assert git.stdout is not None
            rest = b""
            while chunk := git.stdout.read(CHUNK):
                *entries, rest = (rest + chunk).split(b"\x00")
                yield from entries
        if git.returncode:
            stderr.seek(0)
            raise FactmillError(f"git cannot read {path}: {stderr.readline().decode(errors='replace').strip()}")


def _git(path: Path, *arguments: str, stderr: int, stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    # Inside a git hook these would point at the hook's repository instead.
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        return subprocess.Popen(
            ["git", "-C", path, *arguments],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=environment,
        )
    except FileNotFoundError:
        raise FactmillError(f"{path} is a git repository, but git is not installed") from None
