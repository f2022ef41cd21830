import pytest

from tests.backends import remote_settings
from tests.faults.cluster import Cluster


@pytest.fixture(scope="module", params=["sqlite", "postgresql-s3"])
def backend(request):
    if request.param == "sqlite":
        return {}
    return remote_settings(request.getfixturevalue("postgres"), request.getfixturevalue("s3"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, backend):
    with Cluster(tmp_path_factory.mktemp("cluster"), **backend) as running:
        yield running
