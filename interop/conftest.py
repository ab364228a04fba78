import os

import pytest

# GML files name schemas on the internet, and no test may fetch them.
os.environ.update(GML_DOWNLOAD_WFS_SCHEMA="NO", GML_DOWNLOAD_SCHEMA="NO", PROJ_NETWORK="OFF")
os.environ.update(GDAL_HTTP_PROXY="offline://", GDAL_HTTPS_PROXY="offline://")
os.environ.update(GML_SKIP_RESOLVE_ELEMS="ALL")
# The fast path of GDAL 3.12 makes invalid arrays of null geometries, whoever wrote the file.
os.environ.update(OGR_FLATGEOBUF_STREAM_BASE_IMPL="YES")

pytest.register_assert_rewrite("harness", "postgis", "qgis_runner", "readers")

from harness import BINARY, PUBLIC, Strata, missing  # noqa: E402


@pytest.fixture
def strata(tmp_path):
    assert BINARY.exists(), "run `cargo build` first"
    return Strata(tmp_path)


@pytest.fixture(scope="session")
def public():
    """The folder of public data sets."""
    if PUBLIC is None:
        missing("STRATA_TEST_DATA")
    assert PUBLIC.is_dir(), "STRATA_TEST_DATA names no folder"
    return PUBLIC


@pytest.fixture
def qgis(tmp_path):
    """The QGIS that STRATA_TEST_QGIS names, with a new user profile."""
    from qgis_runner import Qgis

    return Qgis(tmp_path / "qgis")


@pytest.fixture
def db(tmp_path):
    """A database of the Python package, whose state 1 has some poles."""
    from frames import geostrata, poles

    db = geostrata.create(tmp_path / "network", author="tester")
    db.import_(poles(), "poles", key="tag")
    return db


@pytest.fixture(scope="session")
def postgres():
    """The server that STRATA_TEST_POSTGRES names."""
    from postgis import Server

    return Server()


@pytest.fixture(scope="session")
def template(postgres):
    with postgres.database() as database:
        database("CREATE EXTENSION postgis")
        database.connection.close()
        yield database.name


@pytest.fixture
def pg(postgres, template, monkeypatch):
    """A new database with PostGIS."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    with postgres.database(template) as database:
        yield database
