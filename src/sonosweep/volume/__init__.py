"""From frames and poses to voxels, reslices and measurements."""
