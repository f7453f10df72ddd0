"""Takes paths out of a batch's messages, since folders and files are often named after patients."""

import os
import re
from pathlib import Path

from sonosweep.io.batch.manifest import Entry


def without_paths(message: str, entry: Entry, output: Path) -> str:
    """The message with each of the sweep's files called by its role.

    >>> without_paths(f"{Path('/Doe/a.dcm')} is empty.", Entry(Path("/Doe/a.dcm")), Path("/out"))
    'The clip is empty.'
    """
    roles = {entry.source: "the clip"} | {
        path: f"its {name} file"
        for name, value in entry.options.items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path)
    }
    words = {f"{output}{os.sep}": "", str(output): "the output folder"}
    for path in roles:  # what lies in or beside one: frames, detached pixels, the poses' JSON
        folder = path if path.is_dir() else path.parent
        for other in folder.glob("*.*"):
            words |= dict.fromkeys((str(other), other.name), "one of its files")
        words |= {f"{each}{os.sep}": "" for each in (folder, *folder.parents) if each.name}
    for path, role in roles.items():
        words |= dict.fromkeys((str(path), path.name) if path.suffix else [str(path)], role)
    found = sorted((text for text in words if text in message), key=len, reverse=True)
    if found:
        message = re.sub("|".join(map(re.escape, found)), lambda m: words[m[0]], message)
    return message[:1].upper() + message[1:]
