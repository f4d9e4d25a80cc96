"""The two ways in which a kernel declines."""


class Unsupported(Exception):
    """The node may be valid, but the GPU cannot run it. It falls back to the CPU, with this text as the reason."""


class Invalid(Exception):
    """The node breaks the specification. The run stops there, with this text as the reason."""
