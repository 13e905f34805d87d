"""Settings of the state folder."""

from pathlib import Path
from typing import Annotated

import platformdirs
from msgspec import Meta

from sentinel.common.settings_section import Section

Seconds = Annotated[float, Meta(gt=0)]
PARTITION_REPLAY_SECONDS = 3.0  # the default in a cluster, whose workers may have to take over several at once
_RECOVERY_SECONDS, _LEAST_REPLAY_SECONDS = 12.0, 3.0
_LOADED_BYTES_A_SECOND = 0.8e9


class StateSettings(Section, frozen=True):
    enabled: bool = True
    folder: Annotated[str, Meta(min_length=1)] | None = None  # None: the platform's usual place
    # A checkpoint is taken when the first of these is reached.
    checkpoint_seconds: Seconds = 3600
    max_journal_bytes: Annotated[int, Meta(gt=0)] = 512 << 20
    max_replay_seconds: Seconds | None = None  # the work that a restart after a crash must do again

    def replay_limit(self, state_bytes: int) -> float:
        """By default, what loading the state leaves of the time that a recovery may take."""
        left = _RECOVERY_SECONDS - state_bytes / _LOADED_BYTES_A_SECOND
        return self.max_replay_seconds or max(left, _LEAST_REPLAY_SECONDS)

    @property
    def path(self) -> Path:
        return Path(self.folder).expanduser() if self.folder else platformdirs.user_state_path("sentinel")
