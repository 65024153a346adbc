"""The part of kubelet's device plugin API, v1beta1, that the fake plugin speaks.

Only field numbers and types reach the wire, and fields left out here are skipped when read.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

VERSION = "v1beta1"

_Field = descriptor_pb2.FieldDescriptorProto

# Fields are numbered from 1 in the order given. A type in a list is repeated.
_SCHEMA: dict[str, dict[str, str | list[str]]] = {
    "RegisterRequest": {"version": "string", "endpoint": "string", "resource_name": "string"},
    "Device": {"id": "string", "health": "string"},
    "ListAndWatchResponse": {"devices": ["Device"]},
    "ContainerRequest": {"device_ids": ["string"]},
    "AllocateRequest": {"containers": ["ContainerRequest"]},
    "Variable": {"name": "string", "value": "string"},  # A map entry, on the wire.
    "ContainerResponse": {"environment": ["Variable"]},
    "AllocateResponse": {"containers": ["ContainerResponse"]},
}


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="device_plugin.proto", syntax="proto3")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, (name, kind) in enumerate(fields.items(), start=1):
            field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
            if isinstance(kind, list):
                field.label, kind = _Field.LABEL_REPEATED, kind[0]
            if kind == "string":
                field.type = _Field.TYPE_STRING
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, kind
    return message_factory.GetMessages([file])


MESSAGES = _build()
