import pytest
import torch
from hypothesis import settings

from tests.backends import running_postgres, running_s3
from tests.service import serving

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# The tables here are so small that a second thread only costs.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store"), max_body_mb=1, max_queued_jobs=5, dead_after_seconds=10) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as running:
        yield running


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as variables:
        yield variables
