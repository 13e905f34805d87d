"""What an operator can do about one visitor. Each is an entry of the journal."""

import msgspec


class MarkKnown(msgspec.Struct, array_like=True, tag="known_visitor"):
    site: str
    visitor: str
    known: bool


class ForgetVisitor(msgspec.Struct, array_like=True, tag="forget_visitor"):
    site: str
    visitor: str
