"""Versions of a stored format, and the steps that lead from each released version to the current one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from pcompanion.core.errors import PCompanionError


@dataclass(frozen=True)
class StoredFormat[Step]:
    """`steps[n]` converts version `n` to the next key of `steps`, or to `version` if `n` is the last key."""

    name: str
    version: int
    steps: Mapping[int, Step] = field(default_factory=dict)

    def plan_migration(self, stored_version: int, subject: str) -> list[tuple[Step, int]]:
        """Return the steps that `stored_version` needs, in order, each with the version that it produces.

        Raises PCompanionError, naming `subject`, if no release up to this one wrote `stored_version`.
        """
        versions = [*sorted(self.steps), self.version]
        if stored_version not in versions:
            advice = "Upgrade pcompanion." if stored_version > self.version else "No release wrote that version."
            raise PCompanionError(
                f"{subject} has {self.name} format {stored_version}, and this pcompanion reads format "
                f"{' or '.join(map(str, versions))}. {advice}"
            )
        remaining = versions[versions.index(stored_version) :]
        return [(self.steps[source], target) for source, target in pairwise(remaining)]
