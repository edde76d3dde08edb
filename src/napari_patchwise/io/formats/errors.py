"""Name the file that cannot be read, and the cause."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_patchwise.core.errors import InputError

# How the decoders say that a file is valid, but uses a feature that they lack.
_LACKS_FEATURE = re.compile(r"not supported|unsupported|not implemented|cannot handle|requires the")


class UnreadableError(InputError):
    """A file that cannot be read, with its name and the cause."""


def damaged(path: Path, cause: str) -> UnreadableError:
    return UnreadableError(f"{path} is truncated or corrupt: {cause}.")


def unsupported(path: Path, feature: str, *remedies: str) -> UnreadableError:
    return UnreadableError(f"{path} cannot be read: {feature}.", *remedies)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a decoder raises: each library has errors of its own."""
    try:
        yield
    except (InputError, MemoryError, Warning):
        raise
    except Exception as error:
        # The system's own errors say nothing of the content, but for a seek to a wild offset.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        cause = str(error).rstrip(".") or type(error).__name__
        if isinstance(error, NotImplementedError | ImportError) or _LACKS_FEATURE.search(cause):
            raise unsupported(path, cause) from error
        raise damaged(path, cause) from error
