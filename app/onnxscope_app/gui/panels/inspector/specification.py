"""An operator's specification, from the installed onnx package, as Markdown."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

from onnx import defs, helper

from onnxscope.model import Node


def specification(node: Node) -> str:
    """Holds no text from the model, so that none is read as markup."""
    try:
        schema = defs.get_schema(node.op, node.opset, node.domain)
    except defs.SchemaError:
        if "function" in node.bodies:
            return "This is one of the model's own functions. Step into it with F11."
        return "The onnx package has no specification of this operator at this opset."
    constraints = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    sections = {
        "Attributes": [_attribute(attribute) for attribute in schema.attributes.values()],
        "Inputs": _parameters(schema.inputs),
        "Outputs": _parameters(schema.outputs),
        "Types": [f"**{name}**: {_types(types)}" for name, types in constraints.items()],
    }
    parts = [f"*Since opset {schema.since_version}*", inspect.cleandoc(schema.doc or "")]
    for title, entries in sections.items():
        parts += [f"#### {title}", *entries] if entries else []
    # Its links lead to other files of onnx's documentation, which are not installed.
    return re.sub(r"\[([^\]]+)\]\([^)]*(?:\.md|://)[^)]*\)", r"\1", "\n\n".join(parts))


def _attribute(attribute: defs.OpSchema.Attribute) -> str:
    terms = [_word(attribute.type)]
    if attribute.required:
        terms.append("required")
    elif attribute.default_value.name:
        default = helper.get_attribute_value(attribute.default_value)
        shown = f"{default:g}" if isinstance(default, float) else default
        terms.append(f"default {shown.decode() if isinstance(shown, bytes) else shown}")
    return _entry(attribute.name, terms, attribute.description)


def _parameters(parameters: Sequence[defs.OpSchema.FormalParameter]) -> list[str]:
    entries = []
    for each in parameters:
        option = [] if _word(each.option) == "single" else [_word(each.option)]
        entries.append(_entry(each.name, [_types([each.type_str]), *option], each.description))
    return entries


def _word(member: Any) -> str:
    return str(member.name).lower()


def _types(types: Sequence[str]) -> str:
    return ", ".join(re.sub(r"tensor\((\w+)\)", r"\1", name) for name in types)


def _entry(name: str, terms: Sequence[str], description: str) -> str:
    return f"**{name}** ({', '.join(terms)}): {inspect.cleandoc(description)}"
