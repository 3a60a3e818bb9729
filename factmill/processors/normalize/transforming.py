"""normalize, for a process that has transform hooks.

1. An input is first read as it is without hooks, so that they see artifacts and never a vendor's payload.
2. Each artifact goes through the hooks once, and their results are admitted in its place.
3. A dead letter holds only text that the hooks have returned. Any other has no payload.
4. What the hooks have returned is marked as transformed, so that no worker or replay gives it to them again.
"""

import re
from collections import Counter
from typing import NamedTuple

import msgspec

from factmill.hooks import HookFailed
from factmill.models.artifact import FIELDS, is_blank, with_unknown_fields
from factmill.models.records import DeadLetter, Origin
from factmill.models.rules import Rules
from factmill.processors.dead_letters import HOOK_FAILED, InvalidInput, without_payload
from factmill.processors.messages import to_json
from factmill.processors.normalize.decode import decode
from factmill.processors.normalize.stage import Admitted, Normalize, Refusal
from factmill.processors.normalize.transforms import ArtifactFields, run_transforms
from factmill.processors.vendors import is_ours
from factmill.processors.vendors.debezium import ROW_CLAIM

_FIELD_ERRORS = ("invalid_artifact", "ambiguous_value")
_QUOTED_INPUT = re.compile(r"""(?:['"{\[]|(?<=the nearest has )).*""", re.DOTALL)
"""A refusal's detail quotes a value as Python writes it, or lists the cells of a table's line."""


class _Transformed(NamedTuple):
    """What has become of one artifact."""

    admitted: list[Admitted]
    refusals: list[Refusal]


def normalize_for(rules: Rules) -> Normalize:
    """Return the processor for input that no transform has seen yet."""
    return TransformingNormalize(rules) if rules.hooks.transform else Normalize(rules)


class TransformingNormalize(Normalize):
    """Its `admit_items` runs the hooks. Its `admit` does not, and so takes their results."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules, is_transformed=True)
        self._hooks = rules.hooks.transform
        self._names = ", ".join(hook.name for hook in self._hooks)
        # A schema is for what is stored, which is the hooks' result.
        self._reader = Normalize(rules.model_copy(update={"schemas": {}}))

    def admit_items(
        self, raw: bytes, scope: str, counts: Counter[str] | None = None, key: bytes | None = None
    ) -> tuple[list[Admitted], list[Refusal]]:
        """`counts` also gains the artifacts that were `dropped`."""
        if counts is None:
            counts = Counter()
        valid, invalid = self._reader.admit_items(raw, scope, counts, key)
        outcomes = [self._transform_valid(artifact, counts) for artifact in valid]
        outcomes += [self._transform_invalid(refusal, scope, counts) for refusal in invalid]
        admitted = [artifact for outcome in outcomes for artifact in outcome.admitted]
        refusals = [refusal for outcome in outcomes for refusal in outcome.refusals]
        return admitted, refusals

    def keys_named(self, raw: bytes, scope: str) -> tuple[list[bytes], list[Refusal]]:
        """No hook runs. An invalid artifact's key is among them too, since a hook may correct it."""
        keys, refusals = self._reader.keys_named(raw, scope)
        for refusal in refusals:
            artifact = self._invalid_artifact(refusal, scope)
            if artifact:
                key = f"{artifact['scope']}/{artifact['source'].lower()}:{artifact.get('id')}"
                keys.append(key.encode())
        return keys, refusals

    def letter(self, refusal: Refusal, origin: Origin, scope: str, scope_known: bool | None = None) -> DeadLetter:
        letter = super().letter(refusal, origin, scope, scope_known)
        if refusal.is_transformed:
            return letter
        detail = letter.detail
        if letter.reason != HOOK_FAILED:
            detail = _QUOTED_INPUT.sub("…", detail) + f"; its text is not kept, since it has not passed {self._names}"
        return without_payload(letter).model_copy(update={"detail": detail})

    def must_withhold(self, raw: bytes) -> bool:
        return True

    def _transform_valid(self, admitted: Admitted, counts: Counter[str]) -> _Transformed:
        _, version = admitted
        artifact = msgspec.json.decode(version)
        if artifact.get("deleted"):
            return _Transformed([admitted], [])
        scope = artifact["scope"]
        try:
            return self._transform(artifact, counts)
        except HookFailed as failure:
            return _Transformed([], [Refusal(InvalidInput(HOOK_FAILED, str(failure), scope), version)])

    def _transform_invalid(self, refusal: Refusal, scope: str, counts: Counter[str]) -> _Transformed:
        """Let the hooks correct, redact or drop an invalid artifact. If they fail on it, it keeps its first reason."""
        artifact = self._invalid_artifact(refusal, scope)
        if artifact is None:
            return _Transformed([], [refusal])
        try:
            return self._transform(artifact, counts)
        except HookFailed as failure:
            error = refusal.error
            detail = f"{failure}, and the artifact is invalid: {error.detail}"
            return _Transformed([], [Refusal(InvalidInput(error.reason, detail, error.scope), refusal.payload)])

    def _transform(self, artifact: ArtifactFields, counts: Counter[str]) -> _Transformed:
        """Admit what the hooks make of an artifact. Raises HookFailed."""
        # The claim is track's, and stays with the result that has the row's id.
        claim = artifact.pop(ROW_CLAIM, None)
        artifact_id = artifact.get("id")
        scope = artifact["scope"]
        results = run_transforms(self._hooks, artifact, counts)
        outcome = _Transformed([], [])
        for result in results:
            if claim and result.get("id") == artifact_id:
                result[ROW_CLAIM] = claim
            encoded = to_json(result)
            try:
                outcome.admitted.extend(self.admit(encoded, scope, counts))
            except InvalidInput as error:
                refused = InvalidInput(error.reason, f"{error.detail} (in the result of {self._names})", scope)
                outcome.refusals.append(Refusal(refused, encoded, is_transformed=True))
        return outcome

    def _invalid_artifact(self, refusal: Refusal, scope: str) -> ArtifactFields | None:
        """Lay a refused artifact out as a valid one is, or return None if the hooks cannot be given it.

        One with no content has its text in a field that they do not know.
        """
        if refusal.error.reason not in _FIELD_ERRORS or self.is_restricted(refusal.payload):
            return None
        given = decode(refusal.payload, self._limits)
        if not (isinstance(given, dict) and is_ours(given)) or is_blank(given.get("content")) or given.get("deleted"):
            return None
        names_a_wrong_scope = given.get("scope") is not None and refusal.error.scope is None
        metadata = given.get("metadata") or {}
        if names_a_wrong_scope or not isinstance(metadata, dict):
            return None
        known = {name: value for name, value in given.items() if name in FIELDS and value is not None}
        if not known.get("partial"):
            known.setdefault("type", "text")
        return known | {"scope": refusal.error.scope or scope, "metadata": with_unknown_fields(metadata, given)}
