"""Doubts that travel with a result."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    """Something the user should know about a result.

    `code` is a stable word for programs, `message` says what was found and `advice` what to do.
    `frames` is the first and last frame concerned, or None for the whole sweep.
    """

    code: str
    message: str
    advice: str = ""
    frames: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()
