"""What was done, in words for a paper."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from napari_patchwise.methods import Method
from napari_patchwise.noise.model import NoiseModel
from napari_patchwise.pipeline.fitted import Recipe

_SPANNED = {"C": "channels", "T": "frames", "Q": "planes", "Z": "depth"}
_MOST_LISTED = 6


def spanned_in_words(span: str) -> str:
    return " and ".join(_SPANNED[axis] for axis in span[:-2])


def methods_paragraph(recipes: Mapping[str, Recipe], channel_names: Sequence[str] = ()) -> str:
    """From the fitted recipe of each layer, by name. `channel_names` are those within one layer."""
    recipe = list(recipes.values())[-1]
    if len({id(own.resolved) for own in recipes.values()}) == 1:
        recipes = {"": recipe}
    settings, models = {}, {}
    for layer, own in recipes.items():
        count = sum(len(record.channels) for record in own.resolved)
        for record in own.resolved:
            for channel, model in zip(record.channels, record.noise, strict=True):
                within = (
                    channel_names[channel]
                    if len(channel_names) == count
                    else f"channel {channel + 1}"
                )
                name = f"{layer} {within * (count > 1)}".strip()
                settings[name], models[name] = _settings(own.method, record.method), model
    method, span, papers = recipe.method, recipe.span or "YX", recipe.method.citation.split("; ")
    how = {"YX": "plane by plane", "ZYX": "in 3D"}.get(span, f"across {spanned_in_words(span)}")
    numbers = ", ".join(str(number) for number in range(1, len(papers) + 1))
    chosen = _by_channel(settings) or "chosen for each channel"
    sentences = [
        f"Images were denoised {how} with the {method.title} method [{numbers}] of "
        f"napari-patchwise {recipe.version} ({chosen}; random seed {recipe.seed}), "
        "which uses no training data.",
        _noise_sentence(models, is_given=recipe.noise is not None),
    ]
    if recipe.camera:
        sentences.append("Each pixel was corrected with the camera's calibration.")
    if recipe.hot_pixels == "remove":
        sentences.append("Hot and dead pixels were replaced by the mean of their neighbours.")
    if recipe.strength < 1:
        sentences.append(
            f"The denoised images ({recipe.strength:.0%}) were blended with the raw ones "
            f"({1 - recipe.strength:.0%})."
        )
    references = (f"[{number}] {paper.rstrip('.')}.\n" for number, paper in enumerate(papers, 1))
    return f"{' '.join(sentences)}\n\n{''.join(references)}"


def _settings(asked: Method, resolved: Method) -> str:
    """The plain ones, and the expert ones that the user set. The release implies the rest."""
    schema = asked.model_json_schema()["properties"]
    changed = asked.model_dump(exclude_defaults=True)
    words = [
        f"{name.replace('_', ' ')} {_value(value)}"
        for name, value in resolved.model_dump(exclude_none=True).items()
        if name in changed or not (schema[name].get("expert") or value is False)
    ]
    return ", ".join(words) or "default settings"


def _value(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _by_channel(words: Mapping[str, str]) -> str:
    """Empty if there are too many different ones to list."""
    names = defaultdict(list)
    for name, own in words.items():
        names[own].append(name)
    if len(names) == 1:
        return next(iter(names))
    listed = "; ".join(f"{own} for {' and '.join(alike)}" for own, alike in names.items())
    return listed * (len(names) <= _MOST_LISTED)


def _noise_sentence(models: Mapping[str, NoiseModel], is_given: bool) -> str:
    sigmas = [own.sigma for own in models.values()]
    described = _by_channel({name: _noise(own) for name, own in models.items()}) or (
        f"measured in each of {len(sigmas)} channels, with standard deviations from "
        f"{min(sigmas):.3g} to {max(sigmas):.3g} counts"
    )
    origin = "given" if is_given else "estimated from the data"
    return f"The noise model was {origin}: {described}."


def _noise(model: NoiseModel) -> str:
    if model.is_noiseless:
        return "no noise"
    size = f"standard deviation {model.sigma:.3g} counts"
    if model.curve:
        words = f"intensity-dependent noise (typical {size})"
    elif model.gain:
        words = f"Poisson–Gaussian noise (gain {model.gain:.3g} counts per photon, typical {size})"
    else:
        words = f"Gaussian noise ({size})"
    traits = ["spatially correlated"] * (not model.is_white) + ["uneven"] * bool(model.field)
    return f"{', '.join(traits)} {words}".strip()
