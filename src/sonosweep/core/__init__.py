"""Value types, errors, rigid geometry, kernels and threads."""
