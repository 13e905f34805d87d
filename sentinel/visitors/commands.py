"""What an operator can do about one visitor. Each is an entry of the journal.

They name the visitor by its serial number, since a cluster's log keeps them for longer than an address may stay.
"""

import msgspec


class MarkKnown(msgspec.Struct, array_like=True, tag="known_visitor"):
    serial: int
    known: bool


class ForgetVisitor(msgspec.Struct, array_like=True, tag="forget_visitor"):
    serial: int
