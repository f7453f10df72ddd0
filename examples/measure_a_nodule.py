"""From two clips to a nodule's volume, on the files that `sonosweep demo` writes.

    sonosweep demo -o sonosweep-demo
    python examples/measure_a_nodule.py sonosweep-demo

The volume and the pictures go into that folder's `example`. In a notebook, each value that is
printed here shows as a table, and `plot()` as a picture.
"""

import sys
from pathlib import Path

import sonosweep

demo = Path(sys.argv[1] if len(sys.argv) > 1 else "sonosweep-demo")
results = demo / "example"

# Find the poses from the pixels. The second clip crosses the first, which gives the scale.
# Speckle cannot tell forwards from backwards, so say which.
sweep = sonosweep.read_sweep(demo / "sweep.nrrd")
trajectory = sonosweep.track(sweep, cross=demo / "sweep-2.nrrd", direction="forward")
print(sweep, trajectory, *trajectory.findings, sep="\n")

# A slice of the poses keeps their errors, so it knows its own length's deviation.
print("The middle half:", trajectory[50:150])

# Build the volume, for 3D Slicer or for NumPy.
volume = sonosweep.compound(sweep, trajectory, voxel_mm=0.25)
volume.save(results / "volume.nii.gz", overwrite=True)
print(volume)

# Grow the nodule from a point (frame, column, row). The interval includes the poses' errors.
measured = sonosweep.measure(sweep, trajectory, seeds=[(100, 140, 120)])
print(measured)

# This sweep is simulated, so the truth is known.
evaluation = sonosweep.evaluate(trajectory, demo / "truth.csv")
print(evaluation)

# For clips that have no crossing view, calibrate once for each probe and setting.
probe = sonosweep.calibrate(demo / "phantom.nrrd", step_mm=0.1)
print(probe, sonosweep.track(sweep, probe), sep="\n")

for value in (probe, sweep, trajectory, volume, measured, evaluation):
    value.plot().savefig(results / f"{type(value).__name__.lower()}.png")
