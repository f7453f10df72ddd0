"""Phantoms, probes and hand motion with known truth."""
