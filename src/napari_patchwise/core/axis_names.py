"""The letter for an axis that a file, a layer or an xarray names in words."""

from collections.abc import Iterable

_WORDS = {
    "T": "t tp time times timepoint frame frames",
    "C": "c ch channel channels band bands wavelength lambda λ spectral lifetime delay",
    "Z": "z depth plane planes pln slice slices",
    "Y": "y row rows height",
    "X": "x col cols column columns width",
    "S": "s rgb rgba samples color colour",
}
_LETTERS = {word: letter for letter, words in _WORDS.items() for word in words.split()}


def axis_letter(name: object) -> str:
    """T, C, Z, Y, X or S, or Q for a name that is not known."""
    return _LETTERS.get(str(name).strip().lower(), "Q")


def distinct_axes(letters: Iterable[str], shape: Iterable[int]) -> str:
    """Where several axes claim a letter, as wavelength and detector claim C, the longest has it."""
    axes, lengths = list(letters), list(shape)
    for letter in set(axes):
        rivals = [at for at, own in enumerate(axes) if own == letter]
        rivals.remove(max(rivals, key=lengths.__getitem__))
        for at in rivals:
            axes[at] = "Q"
    return "".join(axes)


def with_plane(axes: str) -> str:
    """Name Y and X if they are missing: the last axes that are not channels stand in.

    That makes an image of an XZ section or a line scan.
    """
    missing = [letter for letter in "YX" if letter not in axes]
    spare = [at for at, letter in enumerate(axes) if letter not in "YXCS"]
    if not missing or len(spare) < len(missing):
        return axes
    chosen = dict(zip(spare[-len(missing) :], missing, strict=True))
    return "".join(chosen.get(at, letter) for at, letter in enumerate(axes))
