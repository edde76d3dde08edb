"""Errors that carry their remedy, so that Python, the command and the window can each word it."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import ValidationError


class Use(NamedTuple):
    """A remedy that is an option. `value` is None where the user must choose it."""

    option: str
    value: object = None
    purpose: str = ""


Wording = Callable[[Use], str | None]
"""Tells how to set an option in one interface, or gives None if it has no such option."""


def in_python(use: Use) -> str:
    return f"pass {use.option}" + ("" if use.value is None else f"={use.value!r}")


class Remediable(Exception):
    """An error with its cause, and remedies of which any one will do."""

    def __init__(self, cause: str, *remedies: str | Use) -> None:
        super().__init__(cause)
        self.cause, self.remedies = cause, remedies

    def worded(self, wording: Wording) -> str:
        steps = []
        for remedy in self.remedies:
            if isinstance(remedy, str):
                steps.append(remedy)
            elif words := wording(remedy):
                steps.append(f"{words} {remedy.purpose}".rstrip())
        advice = ", or ".join(steps)
        return f"{self.cause} {advice[0].upper()}{advice[1:]}." if advice else self.cause

    def __str__(self) -> str:
        return self.worded(in_python)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, *self.remedies)


class InputError(Remediable, ValueError):
    """An image or a setting that cannot be used as it is."""


class OutputExistsError(Remediable, FileExistsError):
    """Something has the name of an output."""


OTHER_OUTPUT, OVERWRITE = "choose another output", Use("overwrite", True)


def explain(error: BaseException, wording: Wording = in_python) -> str:
    """An error in plain words: for a failed validation, each field and what is wrong with it."""
    if isinstance(error, Remediable):
        return error.worded(wording)
    if not isinstance(error, ValidationError):
        return str(error) or type(error).__name__
    problems = []
    for problem in error.errors():
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "there is no such field"
        elif problem["type"] not in ("missing", "value_error"):
            message += f"; got {reprlib.repr(problem['input'])}"
        field = ".".join(map(str, problem["loc"]))
        problems.append(f"{field}: {message}" if field else message)
    return "\n".join(problems)
