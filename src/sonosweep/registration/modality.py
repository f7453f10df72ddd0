"""Whether two images show tissue with the same contrast."""

from enum import StrEnum
from typing import Literal

ModalityChoice = Literal["auto", "same", "different"]


class Modality(StrEnum):
    """Which similarity compares two images: local correlation, or LC2 across modalities."""

    SAME = "same"
    DIFFERENT = "different"
