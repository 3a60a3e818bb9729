"""A release with a new default confidence and other link rules. Run as a script, it is that release's command."""

import re

import pytest

from factmill.cli.main import main
from factmill.models import rules
from factmill.processors.extract import causes

WIKI_CONFIDENCE = 0.9
WORDED_CONFIDENCE = 0.6


def install(patch):
    patch.setitem(rules._CONFIDENCE, "wiki", WIKI_CONFIDENCE)
    patch.setattr(rules, "EDITION", rules.EDITION + 1)
    patch.setattr(causes, "_WORDED_CONFIDENCE", WORDED_CONFIDENCE)
    # A revert's "This reverts commit" no longer states a link, so the links that were stored for it must go.
    patch.setattr(causes, "_CUE_STEMS", re.compile("fix|block|caus"))


if __name__ == "__main__":
    install(pytest.MonkeyPatch())
    main()
