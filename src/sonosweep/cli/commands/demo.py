"""`sonosweep demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sonosweep.cli.commands.reconstruct import print_summary


def demo(
    *,
    output: Annotated[Path, Parameter(name=("--output", "-o"))] = Path("sonosweep-demo"),
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Measure a nodule in two simulated clips, and compare the result with the truth.

    Parameters
    ----------
    output
        The folder to write into.
    seed
        Another seed gives other tissue and another hand.
    overwrite
        Replace earlier results in that folder.
    """
    from sonosweep.workflows.demo import demo as run

    done = run(output, seed=seed, overwrite=overwrite)
    result, (low, high) = done.evaluation, done.nodule.interval_ml
    found_mm = result.true_length_mm + result.scores.length_error_mm
    print(
        "Simulated two freehand sweeps over a nodule, across and along, and tracked them\n"
        "from their pixels alone, with no calibration. The nodule was grown from one point.\n\n"
        f"Position error  {result.scores.error_mm:.2f} mm on average, "
        f"{result.scores.drift_percent:.1f}% of the path "
        f"(constant speed would give {result.constant_speed.error_mm:.2f} mm)\n"
        f"Sweep length    {found_mm:.2f} mm; true {result.true_length_mm:.2f} mm\n"
        f"Nodule volume   {done.nodule.volume_ml:.2f} mL (95%: {low:.2f} to {high:.2f}); "
        f"true {done.true_volume_ml:.2f} mL\n\n"
        "Real tissue is harder than simulated tissue, so expect larger errors on it."
    )
    print_summary(done.reconstruction.summary, output)
