"""Name the file that cannot be read, and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class UnreadableError(ValueError):
    """A file that cannot be read, with its name and the cause."""


def damaged(path: Path, cause: str) -> UnreadableError:
    return UnreadableError(f"{path} is truncated or corrupt: {cause}.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a decoder raises: each library has errors of its own."""
    try:
        yield
    except (UnreadableError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise damaged(path, str(error).rstrip(".") or type(error).__name__) from error
