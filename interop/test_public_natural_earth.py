"""Two releases of Natural Earth, between which columns change. Its places have no key."""

import json

import pytest

from harness import REFUSED, counts
from readers import read, read_gdal


def releases(public, layer):
    return [public / f"natural-earth-history/{layer}/v{n}.0.0.geojson" for n in (2, 4)]


def assert_shows(strata, reference, release):
    """Column names ignore case, so a release that only changes their case changes nothing."""
    found, expected = read(strata.export("t", "parquet", "--at", reference)), read_gdal(release)
    names = {name.lower(): name for name in found.columns}
    found.rows = [{n: row[names[n.lower()]] for n in expected.columns} for row in found.rows]
    assert found.bag(expected.columns) == expected.bag()
    return names.keys() - {name.lower() for name in expected.columns}


def test_a_release_with_other_columns_needs_confirming_and_leaves_the_past_alone(strata, public):
    old, new = releases(public, "countries_110m")
    first = strata("import", old, "--table", "t", "--key", "adm0_a3")
    assert "--force" in strata("import", new, "--table", "t", status=REFUSED)["error"]["hint"]
    inserted, updated, deleted = counts(strata("import", new, "--table", "t", "--force"))
    assert (inserted, deleted) == (0, 0)
    assert updated >= 150, "that many outlines differ"
    for command in ("check", "compress"):
        strata(command)
        assert not assert_shows(strata, f"default@{first['state']}", old)
        assert not assert_shows(strata, "default", new)


def test_a_keyless_release_imported_twice_makes_one_state(strata, public):
    for release in releases(public, "places_50m"):
        strata("import", release, "--table", "t", "--force")
        again = strata("import", release, "--table", "t")
        assert (counts(again), again.get("state")) == ((0, 0, 0), None)
        assert len(assert_shows(strata, "default", release)) == 1, "only the surrogate key is added"


def test_unchanged_keyless_rows_keep_their_ids_when_the_file_is_reordered(strata, public):
    _, release = releases(public, "places_50m")
    strata("import", release, "--table", "t")
    before = read(strata.export("t", "parquet")).bag()
    document = json.loads(release.read_text())
    document["features"] = document["features"][:2:-1]
    reordered = strata.folder / "t.geojson"
    reordered.write_text(json.dumps(document))
    assert counts(strata("import", reordered)) == (0, 0, 3)
    assert read(strata.export("t", "parquet")).bag() < before


LOWRES = "natural-earth-history/lowres"


@pytest.mark.parametrize(
    ("old", "new", "key", "expected"),
    [
        # Compared as text, 171 and 176 rows differ, but some only in how a number is spelled.
        (f"{LOWRES}/r1_*.shp", f"{LOWRES}/r2_*.shp", "name", (6, 169, 6)),
        (f"{LOWRES}/r2_*.shp", f"{LOWRES}/r3_*.shp", "name", (1, 175, 1)),
        (f"{LOWRES}/r3_*.shp", f"{LOWRES}/r4_*.shp", "name", (0, 2, 0)),
        (f"{LOWRES}/r4_*.shp", f"{LOWRES}/r5_*.shp", "name", (0, 2, 0)),
        ("*/countries_110m/*0.2.2.shp", "*/countries_110m/*0.25.0.shp", "ADM0_A3", (0, 177, 0)),
        ("*/countries_50m/*0.2.2.shp", "*/countries_50m/*0.25.0.shp", "ADM0_A3", (1, 241, 0)),
    ],
)
def test_shapefile_releases_differ_in_the_known_rows(strata, public, old, new, key, expected):
    [old], [new] = public.glob(old), public.glob(new)
    strata("import", old, "--table", "t", "--key", key)
    assert counts(strata("import", new, "--table", "t", "--force")) == expected


def test_the_keyless_roads_follow_a_new_release(strata, public):
    old, new = (
        public / f"natural-earth-roads/ne_10m_roads_cartopy-{release}.zip"
        for release in ("0.2.2", "0.25.0")
    )
    assert counts(strata("import", old)) == (56601, 0, 0)
    inserted, _, deleted = counts(strata("import", new, "--force"))
    assert inserted - deleted == -1
    assert counts(strata("import", new)) == (0, 0, 0)
