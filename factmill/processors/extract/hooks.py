"""Runs the user's extract hooks on a stored version, and adds what they say to its extraction.

A hook's link may end at any artifact, and not only at one that is an entity. So while there are hooks, every artifact
tells link that it exists, under the key `ref:<ref>`, and the links to it meet it there.
"""

from collections.abc import Sequence

from pydantic import ValidationError

from factmill.hooks import Hook, HookFailed
from factmill.models.artifact import Artifact
from factmill.models.fields import EPOCH, explain
from factmill.processors.extract.hook_results import HookLink, HookResult
from factmill.processors.extract.reader import Extraction
from factmill.processors.messages import to_json
from factmill.processors.notes import LABELLED, Address, Claim, HookAttributes, LinkEnd, Mention, Owner

_ROLES_WITH_VIEWS = ("issue", "merge_request")


def rule_of(hook: Hook) -> str:
    """Return the `evidence.rule` of a hook's links. It lacks the version, so a new one emits only what differs."""
    return f"hook {hook.name}"


def run_hooks(hooks: Sequence[Hook], version: bytes, extraction: Extraction) -> list[HookFailed]:
    """Add each hook's result to the extraction, and return the failures. A hook that fails adds nothing.

    Where two say the same, the built-in rules come first, and then the hooks in order of their names.
    """
    # This end has no time or title, so an edit that keeps the text sends no note.
    link_end = LinkEnd(extraction.link_end.ref, extraction.link_end.fact_id, EPOCH, None, "")
    own_key = _key_of(link_end.ref)
    slot = link_end.ref.encode()
    extraction.notes[Address(own_key, "owners", slot)] = Owner(link_end, own_key, None, None, fixed=False)
    failures = []
    for hook in sorted(hooks, key=lambda hook: hook.name):
        try:
            result = _call(hook, version)
        except HookFailed as failure:
            failures.append(failure)
            continue
        for entity in result.entities:
            extraction.entities.setdefault(entity, (1.0, rule_of(hook), entity.partition(":")[2]))
        for link in result.links:
            _add_link(link, rule_of(hook), link_end, extraction)
        extraction.attributes = result.attributes | extraction.attributes
    home = extraction.link_end.home
    if extraction.attributes and home and extraction.role in _ROLES_WITH_VIEWS:
        extraction.notes[Address(home, "attributes", slot)] = HookAttributes(link_end, to_json(extraction.attributes))
    return failures


def _call(hook: Hook, version: bytes) -> HookResult:
    # Each hook gets an artifact of its own, since it could change the content in place.
    artifact = Artifact.model_validate_json(version)
    try:
        returned = hook.function(artifact)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise HookFailed(f"the hook {hook.name} raised {type(error).__name__}: {error}") from None
    if returned is None:
        return HookResult()
    problem = f"the hook {hook.name} returned a wrong result"
    if not isinstance(returned, dict):
        kind = type(returned).__name__
        raise HookFailed(f"{problem}: it must be a dict with entities, links or attributes, and its type is {kind}")
    try:
        return HookResult.model_validate(returned)
    except ValidationError as error:
        raise HookFailed(f"{problem}: {explain(error)}") from None


def _add_link(link: HookLink, rule: str, link_end: LinkEnd, extraction: Extraction) -> None:
    """An artifact has one mention of each target, with a claim for each label."""
    if link.to == link_end.ref:
        return
    key = _key_of(link.to)
    address = Address(key, LABELLED, link_end.ref.encode())
    mention = extraction.notes.setdefault(address, Mention(link_end, key, False, 1.0, "", ""))
    assert isinstance(mention, Mention)
    if all(claim.label != link.label for claim in mention.claims):
        mention.claims.append(Claim(link.label, True, 1.0, rule, ""))
        mention.claims.sort(key=lambda claim: claim.label)


def _key_of(ref: str) -> str:
    return f"ref:{ref}"
