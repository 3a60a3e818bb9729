"""Dead letters that were stored without `scope_known`, and so without the checks that go with it.

Such a letter may have a guessed scope, restricted text, or a refused value in its detail. The topic is a log and
cannot be rewritten, so the checks are made each time that it is read.
"""

from factmill.models.intake_rules import Admission
from factmill.models.records import DeadLetter
from factmill.processors.dead_letters import belongs_to, without_payload
from factmill.processors.vendors.restricted import may_be_restricted


def checked(letter: DeadLetter, admission: Admission) -> DeadLetter:
    """Return a letter as it may be shown. One that was checked when it was written comes back as it is."""
    if letter.scope_known is not None:
        return letter
    if letter.stage not in (None, "normalize"):
        # A record between stages has been admitted, and its key starts with its scope.
        scope_in_key = (letter.key or "").partition("/")[0]
        return letter.model_copy(update={"scope_known": scope_in_key == letter.scope})
    original = letter.original
    letter = letter.model_copy(update={"scope_known": bool(belongs_to(original, letter.scope))})
    if letter.reason == "schema_mismatch":
        letter = letter.model_copy(update={"detail": letter.detail.partition(": ")[0]})
    if not admission.confidential and may_be_restricted(original):
        return without_payload(letter)
    return letter
