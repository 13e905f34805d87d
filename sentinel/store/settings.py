"""Settings of the state folder."""

from pathlib import Path
from typing import Annotated

import platformdirs
from msgspec import Meta

from sentinel.common.settings_section import Section

Seconds = Annotated[float, Meta(gt=0)]


class StateSettings(Section, frozen=True):
    enabled: bool = True
    folder: Annotated[str, Meta(min_length=1)] | None = None  # None: the platform's usual place
    # A checkpoint is taken when the first of these is reached.
    checkpoint_seconds: Seconds = 3600
    max_journal_bytes: Annotated[int, Meta(gt=0)] = 256 << 20
    max_replay_seconds: Seconds = 3  # the work that a restart after a crash must do again

    @property
    def path(self) -> Path:
        return Path(self.folder).expanduser() if self.folder else platformdirs.user_state_path("sentinel")
