"""What the detector can see in a series, as alerts name it."""

from typing import Literal

Finding = Literal["deviation", "leap", "sibling", "mode", "drift", "frozen", "absent", "peer"]
