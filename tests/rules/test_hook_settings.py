"""Naming hooks in the settings, and the examples of docs/extending.md."""

from pathlib import Path

import pytest

from factmill import Settings, UsageError, hook
from tests.rules.example_hooks import name_of, stamp, triage_1
from tests.support import factmill
from tests.test_manual import blocks, run, text_of

MODULES = {
    "unmarked": "def redact(artifact): return artifact",
    "raising": "raise RuntimeError('no licence\\nfound')",
    "exiting": "raise SystemExit(4)",
    "incomplete": "import a_library_that_is_missing",
    "misspelt": "def redact(:",
    "unversioned": "import factmill\n@factmill.hook(version=1)\ndef redact(artifact): return artifact",
}


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("redact", "'redact' is not the name of a hook; write module:function"),
        ("absent.rules:redact", "there is no module absent.rules. Install it, or put its folder in PYTHONPATH"),
        ("unmarked:other", "unmarked has no function other"),
        ("unmarked:redact", "unmarked:redact is not marked as a hook"),
        ("raising:redact", "raising raised RuntimeError: no licence found"),
        ("exiting:redact", "exiting raised SystemExit: 4"),
        ("incomplete:redact", "incomplete raised ModuleNotFoundError: No module named 'a_library_that_is_missing'"),
        ("misspelt:redact", "misspelt raised SyntaxError"),
        ("unversioned:redact", "a hook needs its version as text"),
        ("factmill.__main__:main", "would run a program"),
        (lambda artifact: artifact, "<lambda> is not marked as a hook"),
    ],
)
def test_a_hook_that_cannot_be_used_is_refused_in_one_line(name, complaint, tmp_path, monkeypatch):
    for module, source in MODULES.items():
        Path(f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(UsageError, match=r"^bad setting hooks\.transform\.0: [^\n]*$") as refused:
        Settings.alone(hooks={"transform": [name]})

    assert complaint in str(refused.value)


def test_an_extract_hook_may_be_listed_only_once():
    with pytest.raises(UsageError, match="triage_1 is listed twice"):
        Settings.alone(hooks={"extract": [triage_1, name_of(triage_1)]})


def test_settings_are_written_with_the_hooks_names_and_a_marked_function_can_still_be_called():
    settings = Settings.alone(hooks={"transform": [stamp]})

    assert settings.model_dump(mode="json")["hooks"] == {"transform": [name_of(stamp)], "extract": []}
    assert hook(version="1")(lambda number: number + 1)(1) == 2


def test_a_module_in_the_working_folder_is_not_imported():
    Path("beside.py").write_text("open('imported', 'w')")
    Path("factmill.toml").write_text('hooks.extract = ["beside:owners"]')

    # This runs `python -m factmill`, for which Python itself puts the working folder on the path.
    [line] = factmill("status", status=2).stderr.splitlines()

    assert "cannot import the hook beside:owners: there is no module beside" in line
    assert not Path("imported").exists()


def test_the_examples_in_the_docs_print_what_they_say():
    page = blocks(text_of("extending"))

    printed = run([commands for commands, _ in page])

    assert sum(bool(shown) for _, shown in page) == 2
    for (commands, shown), output in zip(page, printed, strict=True):
        assert [line for line in shown if line not in output] == [], f"{commands}\n{output}"
