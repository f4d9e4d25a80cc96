"""Where in the exporting program a node comes from, as far as the exporter has left that in the file."""

import re
from dataclasses import dataclass

from onnxscope.model.graph import Node

_TORCH = "pkg.torch.onnx."
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_FRAME = re.compile(r'^\s*File "([^"\n]+)", line (\d{1,9})\b.*(?:\n(?! *File ")(.*))?', re.MULTILINE)
"""As Python writes a traceback, outermost first."""
_TRACED_FRAME = re.compile(r"^(.+\.py)\((\d{1,9})\): ()", re.MULTILINE)
"""As the TorchScript exporter writes one, innermost first."""
_LIBRARY = re.compile(r"(^|[/\\])torch[/\\]|^<")
_INSTALLED = re.compile(r".*(site|dist)-packages[/\\]")


@dataclass(frozen=True)
class Origin:
    module: str = ""
    """Its path from the model's root, as `named_modules` gives it."""
    kind: str = ""
    """The module's class."""
    file: str = ""
    line: int = 0
    code: str = ""

    @property
    def place(self) -> str:
        """An installed package's file goes by its path in the package."""
        return f"{_INSTALLED.sub('', self.file)}:{self.line}" if self.file else ""

    def __str__(self) -> str:
        kind = self.kind.rpartition(".")[2]
        module = f"{self.module} ({kind})" if self.module and kind else self.module or kind
        return " at ".join(filter(None, (module, self.place)))


def origin(node: Node) -> Origin | None:
    """The line is the innermost that is not PyTorch's own: the one that calls a Linear, and not the Linear's."""
    frames = _FRAME.findall(_property(node, "stack_trace"))[::-1] or _TRACED_FRAME.findall(str(node.proto.doc_string))
    file, line, code = next((frame for frame in frames if not _LIBRARY.search(frame[0])), (*frames, ("", 0, ""))[0])
    found = Origin(_module(node, "name_scopes"), _module(node, "class_hierarchy"), file, int(line), code.strip())
    return found if str(found) else None


def path(node: Node) -> str:
    """Its name, with its scopes before it as in `/encoder/layer.0/Add`. A flat name gets those of its module."""
    if "/" in node.name or not (module := _module(node, "name_scopes")):
        return node.name
    return f"/{re.sub(r'[.](?![0-9]+([.]|$))', '/', module)}/{node.name}"


def _module(node: Node, key: str) -> str:
    """The innermost of a list that ends with the operator itself."""
    names = ["".join(each) for each in _QUOTED.findall(_property(node, key))]
    return names[-2] if names[1:] else ""


def _property(node: Node, key: str) -> str:
    return next((str(each.value) for each in node.proto.metadata_props if each.key == _TORCH + key), "")
