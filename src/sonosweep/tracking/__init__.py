"""From pair measurements and a probe's model to a trajectory."""
