"""A short name for content, which tells whether two runs are the same."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
