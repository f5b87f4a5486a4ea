import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of files that other programs wrote: parquet-testing, spark and yardstick."""
    folder = os.environ.get("FASTCM_TEST_DATA")
    if not folder:
        pytest.skip("FASTCM_TEST_DATA is not set")
    return Path(folder)
