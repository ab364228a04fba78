import pytest

pytest.register_assert_rewrite("harness", "postgis", "readers")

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
