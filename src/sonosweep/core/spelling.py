"""An option's two names: `length_mm` in Python is `--length` on the command line.

Messages are written with flags. Errors and findings hold them as `Wording`, which reads as Python;
the command line and the files take them through `with_flags`.
"""

import re
from typing import Any

# The keywords that are not just their flag with underscores.
_WITH_UNITS = """depth_mm fan_deg fan_sd_deg full_spacing_mm length_mm length_sd_mm max_angle_deg
max_gap_mm max_shift_mm outline_sd_mm rate_hz size_mm spacing_mm step_mm
time_offset_s voxel_mm wait_s"""
_SWITCHES = ("follow", "overwrite", "same-settings")
_COMMANDS = {
    "`sonosweep info`": "`sonosweep.describe`",
    "`sonosweep export CLIP -o frames.nrrd`": '`sonosweep.export(clip, None, "frames.nrrd")`',
}
_NUMBER = r"-?\d+(?:\.\d+)?(?:e-?\d+)?\b"
_FLAG = re.compile(
    r"(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w/\\]|\.\w)"
    r"(?: (?P<range>[\dN]*:[\dN]*(?::[\dN]+)?)(?!\w)"  # --frames 0:100
    rf"| (?P<numbers>{_NUMBER}(?: {_NUMBER})*)"  # --depth 40
    r"| (?P<word>either\b|\w+\.json)"  # --probe probe.json
    r"| (?P<slots>[A-Z]+\b(?:[ :][A-Z]+\b)*))?"  # --depth-rows TOP BOTTOM
)


def flag_name(keyword: str) -> str:
    """A keyword without its unit, as flags and a manifest's columns have it.

    >>> flag_name("length_sd_mm")
    'length-sd'
    """
    return re.sub("_(mm|deg|s|hz)$", "", keyword).replace("_", "-")


_KEYWORDS = {flag_name(keyword): keyword for keyword in _WITH_UNITS.split()}
_KEYWORDS["distance"] = "distances"
_KEYWORDS["seed"] = "seeds"


class Wording(str):
    """A message that names Python's keywords, and remembers how it was `written`.

    >>> advice = Wording("Give --length MM, or --frames 0:50 with --same-settings.")
    >>> advice
    'Give length_mm=, or frames=slice(0, 50) with same_settings=True.'
    >>> with_flags({"advice": [advice]})
    {'advice': ['Give --length MM, or --frames 0:50 with --same-settings.']}
    """

    written: str

    def __new__(cls, text: str) -> "Wording":
        spelt = re.sub(r"`sonosweep (\w+)[^`]*`", _as_function, _FLAG.sub(_as_keyword, text))
        wording = super().__new__(cls, spelt)
        wording.written = with_flags(text)
        return wording


def with_flags(value: Any) -> Any:
    """A message, or lists and dicts with messages in them, as they were written."""
    if isinstance(value, dict):
        return {key: with_flags(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_flags(item) for item in value]
    return value.written if isinstance(value, Wording) else value


def _as_function(command: re.Match[str]) -> str:
    return _COMMANDS.get(command[0], f"`sonosweep.{command[1]}`")


def _as_keyword(flag: re.Match[str]) -> str:
    name, value = flag["name"], "True" if flag["name"] in _SWITCHES else ""
    if ends := flag["range"]:
        value = f"slice({', '.join(end or 'None' for end in ends.split(':'))})"
    elif flag["word"]:
        value = f'"{flag["word"]}"'
    elif len(parts := re.split("[ :]", flag["numbers"] or flag["slots"] or "")) > 1:
        value = f"({', '.join(parts).lower()})"
    return f"{_KEYWORDS.get(name, name.replace('-', '_'))}={value or flag['numbers'] or ''}"
