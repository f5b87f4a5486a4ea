import pytest

from engines.clusters import dask_client, process_pool, spark_session
from engines.samples import predictions, write_parts


@pytest.fixture(scope="session")
def table():
    return predictions(12_000)


@pytest.fixture(scope="session")
def folder(table, tmp_path_factory):
    return write_parts(table, tmp_path_factory.mktemp("parts"), 12)


@pytest.fixture(scope="session")
def pool():
    with process_pool() as executor:
        yield executor


@pytest.fixture(scope="module")
def client():
    """Not kept longer, since its scheduler allocates in this process, which later tests of memory would count."""
    with dask_client() as running:
        yield running


@pytest.fixture(scope="session")
def spark():
    settings = {
        # The jobs are too short to repay the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "2500",
    }
    with spark_session(settings) as session:
        yield session


@pytest.fixture(params=["pool", "client"])
def executor(request):
    return request.getfixturevalue(request.param)
