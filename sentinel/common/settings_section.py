"""The base of every group of settings. Each room declares its own; `config` joins them."""

from typing import Annotated

import msgspec

Text = Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Checks beyond the types go in `__post_init__`, which raises ValueError with the cause."""
