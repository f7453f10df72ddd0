"""Our threads are not crowded by those of BLAS, and the caller's setting comes back."""

import numpy as np  # noqa: F401  (loads a BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sonosweep.core.threads import serial_blas


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_stays_serial_until_the_last_of_overlapping_calls_ends():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with serial_blas:
            with pytest.raises(KeyError), serial_blas:
                raise KeyError
            assert blas_threads() <= {1}
        assert blas_threads() == before
