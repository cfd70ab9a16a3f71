"""The config's JSON Schema: what a user may write, which is more than what it is turned into."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from hmwave.config.fields import FieldOutput
from hmwave.config.outputs import Output
from hmwave.config.schema import Config
from hmwave.settings import OneOrMore

SCALARS = ["string", "number", "boolean"]  # the loader reads them all as text


class _AsWritten(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        """A validator that runs first is there to take a short form, of another JSON type."""
        full = super().function_before_schema(schema)
        if schema["function"]["function"] is OneOrMore.func and "items" in full:
            return {"anyOf": [full, full["items"]]}
        own = full.get("type")
        if "properties" in full:  # it stays one schema, so that editors complete its keys
            return full | {"type": ["object", "array", "null", *SCALARS]}
        if "$ref" in full or own in ("object", "array"):
            return {"anyOf": [full, {"not": {"type": own or "object"}}]}
        return {"anyOf": [full, {"type": ["string", "null"]}]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _loosened(node: Any) -> Any:
    if isinstance(node, list):
        return [_loosened(item) for item in node]
    if not isinstance(node, dict):
        return node
    wider = {"type": SCALARS} if node.get("type") == "string" else {}
    # hmwave tells the kinds of output apart by their keys, and `{}` would fit more than one.
    return {"anyOf" if k == "oneOf" else k: _loosened(v) for k, v in node.items()} | wider


def json_schema() -> dict[str, Any]:
    schema = _loosened(Config.model_json_schema(schema_generator=_AsWritten))
    outputs = schema["properties"]["outputs"]
    # These entries are filled in from files before they are validated, so only keys are checked.
    keys = {"observations", *Output.model_fields, *FieldOutput.model_fields}
    unchecked = [
        {"type": "object", "required": [key], "propertyNames": {"enum": sorted(keys)}}
        for key in ("observations", "coordinates")
    ]
    outputs["additionalProperties"] = {"anyOf": [outputs["additionalProperties"], *unchecked]}
    return {"$schema": _AsWritten.schema_dialect} | schema | {"title": "hmwave config"}
