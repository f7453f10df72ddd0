"""From measurements at known distances to a probe's model."""
