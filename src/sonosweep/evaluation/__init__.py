"""Error measures between two sets of poses."""
