"""Short names for content, which tell whether two runs are the same."""

import hashlib
import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from napari_patchwise.pipeline.fitted import Fitted


def digest(*parts: object) -> str:
    """Of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def digest_of_fit(fitted: "Fitted") -> str:
    learned = [
        (
            fit.conditioner.levels,
            fit.conditioner.flat_side,
            fit.conditioner.copies,
            {
                name: hashlib.sha256(array.tobytes()).hexdigest()
                for name, array in fit.state.items()
            },
        )
        for fit in fitted.fits
    ]
    return digest(
        fitted.recipe.model_dump(
            mode="json", exclude=set() if fitted.recipe.channel_names else {"channel_names"}
        ),
        learned,
    )
