"""Importing a file that was exported on Monday and edited in GDAL keeps Tuesday's work."""

import pytest

import samples
from harness import CONFLICTS, counts, tool
from readers import read, read_gdal, wkb


@pytest.fixture
def poles(strata):
    source = samples.write_geoparquet(samples.points(10), strata.folder / "poles.parquet")
    strata("import", source, "--key", "id")
    return strata


def edit(gpkg, *statements):
    for statement in statements:
        tool("ogrinfo", "-q", gpkg, "-sql", statement)


def edit_in_the_database(strata, *statements):
    tuesday = strata.export("poles", "gpkg")
    edit(tuesday, *statements)
    strata("import", tuesday)


def current(strata):
    return read(strata.export("poles", "parquet")).by("id")


def test_edits_from_both_days_are_kept(poles):
    expected, monday = current(poles), poles.export("poles", "gpkg")
    edit(
        monday,
        "UPDATE poles SET height = 12 WHERE id = 1",
        "UPDATE poles SET geometry = (SELECT geometry FROM poles WHERE id = 9) WHERE id = 2",
        "DELETE FROM poles WHERE id = 3",
        "INSERT INTO poles (id, owner) VALUES (11, 'Monday')",
    )
    edit_in_the_database(
        poles,
        "UPDATE poles SET owner = 'Port' WHERE id IN (1, 4)",
        "DELETE FROM poles WHERE id = 5",
        "INSERT INTO poles (id, owner) VALUES (12, 'Tuesday')",
    )
    assert counts(poles("import", monday)) == (1, 2, 1)

    expected[1] |= {"height": 12, "owner": "Port"}
    expected[2] |= {"geometry": wkb("POINT (90 0)")}
    expected[4] |= {"owner": "Port"}
    del expected[3], expected[5]
    for key, owner in [(11, "Monday"), (12, "Tuesday")]:
        expected[key] = {"id": key, "owner": owner, "height": None, "geometry": None}
    assert current(poles) == expected


def test_a_cell_edited_on_both_days_is_a_conflict(poles):
    monday = poles.export("poles", "gpkg")
    edit(monday, "UPDATE poles SET height = 12 WHERE id IN (1, 2)")
    edit_in_the_database(poles, "UPDATE poles SET height = 15 WHERE id = 1")
    before = current(poles)
    assert poles("import", monday, status=CONFLICTS)["conflicts"] == 1
    assert current(poles) == before
    poles("import", monday, "--favor", "target")
    assert [current(poles)[key]["height"] for key in (1, 2)] == [15, 12]


def test_an_export_of_an_extent_deletes_nothing_outside_it(poles):
    monday = poles.export("poles", "gpkg", "--bbox", "5,-5,35,5")
    edit(monday, "DELETE FROM poles WHERE id = 2")
    assert counts(poles("import", monday)) == (0, 0, 1)
    assert set(current(poles)) == set(range(1, 11)) - {2}


def test_the_rtree_follows_edits_made_in_gdal(poles):
    gpkg = poles.export("poles", "gpkg")
    edit(
        gpkg,
        "UPDATE poles SET geometry = (SELECT geometry FROM poles WHERE id = 9) WHERE id = 2",
        "INSERT INTO poles (id, geometry) SELECT 11, geometry FROM poles WHERE id = 9",
        "DELETE FROM poles WHERE id = 9",
    )
    assert set(read_gdal(gpkg, bbox=(85, -5, 95, 5), return_fids=True).by("id")) == {2, 11}
