"""The server's side of every decision: its defaults, its limits and what it can do."""

import json
from collections.abc import Iterable
from functools import lru_cache

from cuecard._core.history import Rules
from cuecard._core.limits import Limits
from cuecard._core.secrets.masking import Masker
from cuecard._core.settings import SessionSettings, plain_id


class Policy:
    def __init__(
        self,
        defaults: SessionSettings,
        limits: Limits,
        *,
        extracts_facts: bool = False,
        placeholders: Iterable[str] = (),
        masker: Masker | None = None,
        keep_calls_days: float | None = None,
    ) -> None:
        self.keep_calls_days = keep_calls_days
        self.masker = masker or Masker()
        self.limits = limits
        self.extracts_facts = extracts_facts
        self._placeholders = frozenset(map(plain_id, placeholders))
        self._defaults = {name: getattr(defaults, name) for name in SessionSettings.model_fields}
        self.rules = lru_cache(maxsize=4096)(self._resolve)

    def is_placeholder(self, user_id: str | None) -> bool:
        return user_id is not None and plain_id(user_id) in self._placeholders

    @staticmethod
    def overridden(overrides: str, given: SessionSettings) -> str:
        return json.dumps(json.loads(overrides) | given.model_dump(exclude_unset=True), sort_keys=True)

    def _resolve(self, platform: str, overrides: str) -> Rules:
        return Rules(
            SessionSettings.model_validate(self._defaults | json.loads(overrides)), platform, self.masker
        )
