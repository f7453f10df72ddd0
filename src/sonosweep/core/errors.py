"""The error for a faulty input or request."""

import math


class InputError(ValueError):
    """The input or the request is at fault. The message gives the cause, the hint the remedy."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


def require_positive(value: float, name: str) -> float:
    """Return `value` if it is positive and finite; `name` says what it is to the user."""
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be a positive number; got {value}.")
    return float(value)
