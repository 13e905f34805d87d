"""Makes protobuf's message classes from a table of field numbers, so that no compiler is needed."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

_LABELS = {"[]": FieldDescriptorProto.LABEL_REPEATED, "!": FieldDescriptorProto.LABEL_REQUIRED}


def message_classes(messages: Mapping[str, str]) -> dict[str, Any]:
    """Each field is "NUMBER TYPE NAME". A type with [] is repeated, and one with ! is required."""
    file = FileDescriptorProto(name="messages.proto")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, marked, field_name in map(str.split, fields.split(", ")):
            kind = marked.rstrip("[]!")
            label = _LABELS.get(marked[len(kind) :], FieldDescriptorProto.LABEL_OPTIONAL)
            field = message.field.add(name=field_name, number=int(number), label=label)
            if kind in messages:
                field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, kind
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
                if label == FieldDescriptorProto.LABEL_REPEATED and kind != "bytes":
                    field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages}
