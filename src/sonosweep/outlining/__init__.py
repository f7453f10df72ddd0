"""Finds a structure's outlines in the echoes, from one point or from a few drawn outlines."""
