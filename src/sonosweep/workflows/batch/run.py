"""Reconstructs a cohort of sweeps, each into a folder of its own."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.progress import announce, counted
from sonosweep.core.spelling import Wording, with_flags
from sonosweep.core.threads import thread_count
from sonosweep.io.atomic import SCRATCH_PREFIX, whole_outputs
from sonosweep.io.batch import manifest
from sonosweep.io.batch.discover import find_sweeps
from sonosweep.io.batch.manifest import Entry
from sonosweep.io.errors import NO_MEMORY, is_for_want_of_memory
from sonosweep.io.ownership import spares_inputs, sparing
from sonosweep.io.poses.read import read_poses
from sonosweep.io.sweeps.read import ReadKeywords, read_sweep
from sonosweep.io.tables.write import write_spreadsheet
from sonosweep.report.batch import Batch, BatchRow
from sonosweep.report.index import index_html
from sonosweep.workflows.batch.executors import Lost, connect, run_here, run_on_cluster
from sonosweep.workflows.batch.redaction import without_paths
from sonosweep.workflows.batch.state import INDEX, LEDGER, SUMMARY, BatchState, digest
from sonosweep.workflows.inputs import PoseSource, as_list, read_view
from sonosweep.workflows.options import MotionEvidence, VolumeOptions
from sonosweep.workflows.reconstruct import ReconstructKeywords, reconstruct

_USUAL_WORKERS = 4  # each holds a sweep and a volume in memory; spare cores go to their threads
_STAGE = "Reconstructing"


class BatchKeywords(ReadKeywords, ReconstructKeywords, total=False):
    """The options of `read_sweep`, `reconstruct` and `read_poses`."""

    poses: PoseSource | None
    image_to_probe: PathName | ArrayLike | None
    time_offset_s: float | None


@checked
@spares_inputs
def batch(
    sweeps: PathName | Sequence[PathName],
    output: PathName,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Unpack[BatchKeywords],
) -> Batch:
    """Reconstruct each sweep into a folder of its own, and write summary.csv and index.html.

    A sweep that fails costs only its row, and a rerun does only what is left.

    Parameters
    ----------
    sweeps
        Files, folders to search, and manifests (.csv, .tsv, .txt).
    output
        The folder for all the results.
    workers
        The number of local processes; by default one a core, and at most 4.
    scheduler
        The address of a Dask cluster to use instead.
    overwrite
        Reconstruct finished sweeps again.
    **options
        The keywords of `read_sweep`, `read_poses`, `track` and `reconstruct`. A manifest's cells
        take their place.

    Returns
    -------
    Batch

    Raises
    ------
    InputError
        If there are no sweeps, a manifest is faulty, or the cluster does not answer.

    Examples
    --------
    >>> from sonosweep.simulation import stepped_path
    >>> scan = sonosweep.simulate(stepped_path(41, 0.1), rng=0)
    >>> sonosweep.write_sweep(scan.sweep, "neck.nrrd")
    >>> done = batch(["neck.nrrd", "missing.dcm"], "results", workers=1, length_mm=4)
    >>> [(row.name, row.status) for row in done]
    [('neck', 'ok'), ('missing', 'failed')]
    """
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("--workers is at least 1, and is for a batch without --scheduler.")
    folder = Path(output).resolve()
    entries, findings = _entries(sweeps, folder, dict(options))
    with ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(connect(scheduler))
        ledger = BatchState.read(folder, overwrite)
        named = dict(zip(ledger.assign(entries, folder, overwrite), entries, strict=True))
        digests = {name: digest((entry.source, entry.options)) for name, entry in named.items()}
        done = {name for name in named if not overwrite and _is_finished(ledger, folder / name)}
        faults = {
            name: "Its folder holds results of another file or other options. Give --overwrite, "
            "or remove that folder."
            for name in done
            if ledger.folders[name].made_from != digests[name]
        }
        waiting = [name for name in named if name not in done]
        for name in waiting:
            ledger.folders[name].made_from = None
        ledger.write(folder)

        calls = [partial(_reconstruct_one, named[name], folder / name) for name in waiting]
        if client is None:
            outcomes = run_here(calls, workers or min(thread_count(), _USUAL_WORKERS))
        else:
            outcomes = run_on_cluster(calls, client)
        stack.callback(_remove_scratch, folder)
        announce(_STAGE, 0, len(calls) or 1)
        for index, fault in counted(stack.enter_context(closing(outcomes)), _STAGE, len(calls)):
            if fault is None:
                ledger.folders[waiting[index]].made_from = digests[waiting[index]]
                ledger.write(folder)
            else:
                faults[waiting[index]] = fault.reason if isinstance(fault, Lost) else fault
    rows = tuple(_row(entry, folder / name, faults.get(name)) for name, entry in named.items())
    result = Batch(rows, len(done - set(faults)), tuple(findings))
    _write_summary(result, entries, ledger, folder)
    return result


def _entries(
    sweeps: PathName | Sequence[PathName], output: Path, options: dict[str, Any]
) -> tuple[list[Entry], list[Finding]]:
    """Every sweep that was asked for, with all its options."""
    entries: list[Entry] = []
    findings: list[Finding] = []
    for path in map(Path, as_list(sweeps)):
        if path.is_dir():
            found, stills = find_sweeps(path, output)
            if not found:
                raise InputError(f"{path} holds no sweeps.", hint="Check the path.")
            entries += map(Entry, found)
            if stills:
                findings.append(
                    Finding(FindingCode.STILLS, f"Still pictures left out in {path}: {stills}.")
                )
        elif path.suffix.lower() in manifest.SUFFIXES:
            listed, notes = manifest.read_manifest(path)
            entries, findings = entries + listed, findings + notes
        else:
            entries.append(Entry(path))
    if not entries:
        raise InputError("There are no sweeps.", hint="Name files, folders or a manifest.")
    shared = _normal(options)
    for name, value in shared.items():
        if isinstance(value, Path) and not value.exists():
            raise InputError(f"The {name} file {value} does not exist.", hint="Check the path.")
    once = {repr((each.source.resolve(), each.options, each.output)): each for each in entries}
    return [_completed(entry, shared) for entry in once.values()], findings


def _completed(entry: Entry, shared: dict[str, Any]) -> Entry:
    """A sweep's own poses or pixel size also replace the shared options that they contradict."""
    rivals: dict[str, Iterable[str]] = {"poses": vars(MotionEvidence()).keys() - {"reference"}}
    rivals |= {"spacing_mm": ("depth_mm", "depth_rows"), "depth_mm": ("spacing_mm",)}
    dropped = {name for own in entry.options for name in rivals.get(own, ())}
    kept = {name: value for name, value in shared.items() if name not in dropped}
    return replace(entry, source=entry.source.resolve(), options=_normal(kept | entry.options))


def _normal(options: dict[str, Any]) -> dict[str, Any]:
    """The options without defaults and with whole paths, so that equal requests look equal."""
    usual = vars(MotionEvidence()) | vars(VolumeOptions())
    return {
        name: _resolved(value) if name in manifest.PATH_OPTIONS else value
        for name, value in options.items()
        if value is not None and not (type(value) is type(usual.get(name)) and value == usual[name])
    }


def _resolved(value: Any) -> Any:
    if isinstance(value, list | tuple) and all(isinstance(one, str | os.PathLike) for one in value):
        return [_resolved(one) for one in value]
    return Path(value).resolve() if isinstance(value, str | os.PathLike) else value


def _reconstruct_one(entry: Entry, folder: Path) -> str | None:
    """Runs in a worker. Returns what is wrong with the sweep, if anything is."""
    options = dict(entry.options)
    reading, matching = (
        {name: options.pop(name) for name in names if name in options}
        for names in (ReadKeywords.__annotations__, ("image_to_probe", "time_offset_s"))
    )
    try:
        sweep = read_sweep(entry.source, **reading)
        if isinstance(options.get("poses"), Path):
            options["poses"] = read_poses(options["poses"], sweep, **matching)
        elif matching:
            raise InputError("image_to_probe and time_offset apply to a file of poses.")
        if "cross" in options:
            options["cross"] = [
                read_view(view, reading) if isinstance(view, Path) else view
                for view in as_list(options["cross"])
            ]
        with sparing([entry.source, entry.options]):
            reconstruct(sweep, folder, overwrite=True, **options)  # the ledger says that it is ours
    except InputError as error:
        return str(error)
    except Exception as error:
        if not is_for_want_of_memory(error):
            raise
        return NO_MEMORY
    return None


def _is_finished(ledger: BatchState, folder: Path) -> bool:
    patterns = ("volume.*", "poses.csv", "summary.json", "report.html")
    recorded = ledger.folders[folder.name].made_from is not None
    return recorded and all(any(folder.glob(pattern)) for pattern in patterns)


def _remove_scratch(folder: Path) -> None:
    """What killed workers left of their unfinished outputs."""
    for scratch in (*folder.glob(f"{SCRATCH_PREFIX}*"), *folder.glob(f"*/{SCRATCH_PREFIX}*")):
        shutil.rmtree(scratch, ignore_errors=True)


def _row(entry: Entry, folder: Path, fault: str | None) -> BatchRow:
    row = BatchRow(name=folder.name, status="failed", source=str(entry.source))
    if fault is not None:
        return replace(row, message=Wording(fault))
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        facts = summary | summary["volume"]
        message = " ".join(finding["message"] for finding in summary["findings"])
    except (OSError, ValueError, KeyError):
        advice = (
            "Remove its folder and run the batch again. A cluster must share the output folder."
        )
        return replace(row, message=f"Its summary.json cannot be read. {advice}")
    figures = {field.name: facts[field.name] for field in fields(BatchRow) if field.name in facts}
    return replace(
        row, **figures, status="ok", message=Wording(message), report=f"{row.name}/report.html"
    )


def _write_summary(result: Batch, entries: list[Entry], ledger: BatchState, folder: Path) -> None:
    rows = [
        asdict(row)
        | {
            "source": None if entry.output else entry.source.name,
            "message": without_paths(with_flags(row.message), entry, folder)
            if row.status == "failed"
            else with_flags(row.message),
        }
        for row, entry in zip(result.rows, entries, strict=True)
    ]
    with whole_outputs(folder, (SUMMARY, INDEX, LEDGER), overwrite=True) as scratch:
        ledger.write(scratch)
        write_spreadsheet(scratch / SUMMARY, list(rows[0]), rows)
        page = index_html(result.headline, rows)
        (scratch / INDEX).write_text(page, encoding="utf-8", errors="backslashreplace")
