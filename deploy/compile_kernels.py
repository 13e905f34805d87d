"""Fills the kernel cache, so that the first start does not wait for the compiler."""

import time

from sentinel.config import Settings
from sentinel.daemon.pipeline import Pipeline
from sentinel.ingest.message import Message
from sentinel.models.taught.options import OPTIONS_OF, WITHOUT_TARGET
from sentinel.taught.settings import ModelSettings

REQUEST = b'192.0.2.1 - - [05/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "-"'

if __name__ == "__main__":
    models = [
        ModelSettings(name=kind, kind=kind, inputs=("x",), target=None if kind in WITHOUT_TARGET else "y")
        for kind in OPTIONS_OF
    ]
    Pipeline(Settings(model=tuple(models))).take([Message("visitors/site", REQUEST)], time.time())
