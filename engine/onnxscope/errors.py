"""Every failure that is reported to the user as a message, not as a traceback."""


class OnnxscopeError(Exception):
    """Base of the errors below. Its text is one message that names the cause."""


class InputError(OnnxscopeError):
    """A model, an input or an option cannot be used."""


class NodeError(InputError):
    """A node cannot run on the values it was given."""


class ShaderError(NodeError):
    """A shader that the user has edited does not compile."""

    def __init__(self, source: str, messages: dict[int, str]) -> None:
        line, message = next(iter(messages.items()))
        super().__init__(f"Line {line} of the shader: {message}")
        self.source, self.messages = source, messages
        """By line, counted from 1."""


class DeviceError(OnnxscopeError):
    """The GPU is missing or has failed."""


class FallbackError(DeviceError):
    """A strict run met a node that its backend cannot run."""
