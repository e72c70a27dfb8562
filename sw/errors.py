"""The errors that the command line turns into a message and an exit code."""


class InputError(ValueError):
    """A file, folder or option cannot be used, or the design it asks for cannot fit."""


class VerificationError(RuntimeError):
    """Two things that must give the same integers do not."""


class ToolError(RuntimeError):
    """An outside program, or a board, is missing or failed."""
