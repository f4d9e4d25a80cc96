"""Every failure that is reported to the user as a message, not as a traceback."""


class OnnxscopeError(Exception):
    """Base of the errors below. Its text is one message that names the cause."""


class InputError(OnnxscopeError):
    """A model, an input or an option cannot be used."""


class NodeError(InputError):
    """A node cannot run on the values it was given."""


class DeviceError(OnnxscopeError):
    """The GPU is missing or has failed."""


class FallbackError(DeviceError):
    """A strict run met a node that its backend cannot run."""
