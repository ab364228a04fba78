"""The model as Python defines it, and as PostGIS, QGIS and an OGC client find it."""

from urllib.parse import urlsplit

import psycopg
import pytest

from frames import geostrata
from postgis import synced
from qgis_runner import Qgis
from server import serve

ODD = 'it\'s <a> \\ "b"'


@pytest.fixture
def water(strata):
    db = geostrata.open(strata.folder / "db")
    db.create_domain("materials", {"PVC": "Plastic", "DI": None, ODD: "R&D"})
    db.create_domain("sizes", range=(0.5, 900))
    columns = {"tag": "text", "material": "text", "size": "integer", "gid": "uuid"}
    db.create_table(
        "mains",
        columns | {"length": "number", "shape": "geometry"},
        key="tag",
        crs="EPSG:26910",
        domain={"material": "materials", "size": "sizes"},
        default={"material": "'PVC'", "gid": "uuid()"},
        computed={"length": "ST_Length(shape)"},
        length={"tag": 4},
        alias={"material": "Made <of>"},
        description={"": "Water mains", "size": ODD},
    )
    db.create_table("valves", {"main": "uuid"}, references={"main": "mains(gid)"})
    line = "LINESTRING (0 0, 3 4)"
    db.execute("INSERT INTO mains (tag, size, shape) VALUES ('A', 1, $1), ('B', 2, $1)", [line])
    db.execute("INSERT INTO valves (main) SELECT gid FROM mains")
    return db


def test_a_replica_enforces_and_describes_the_model(strata, water, pg):
    assert synced(strata, pg) == (4, 0, 0)
    for broken in ("material = 'cheese'", "size = 0", "tag = 'longer'", "gid = gen_random_uuid()"):
        with pytest.raises(psycopg.IntegrityError):
            pg(f"UPDATE mains SET {broken} WHERE tag = 'A'")
    described = "SELECT obj_description('mains'::regclass), col_description('mains'::regclass, 3)"
    assert pg(described) == [("Water mains", ODD)]
    assert pg("INSERT INTO mains (tag) VALUES ('new') RETURNING material") == [("PVC",)]
    pg("DELETE FROM mains WHERE tag = 'new'")

    # The rows keep the values that are referred to, under other keys.
    water.execute("UPDATE mains SET tag = CASE tag WHEN 'A' THEN 'B' ELSE 'C' END")
    synced(strata, pg)
    water.alter_domain("materials", ["CU"], drop_code=["DI"])
    water.execute("UPDATE mains SET material = CASE tag WHEN 'B' THEN 'CU' ELSE $1 END", [ODD])
    synced(strata, pg)
    water.alter_table("mains", rename="pipes", rename_column={"gid": "id"}, drop_domain="size")
    synced(strata, pg)
    pg("UPDATE pipes SET size = 0")
    assert pg("SELECT f_table_name FROM layer_styles") == [("pipes",)]
    water.drop_table("valves")
    water.drop_table("pipes")
    synced(strata, pg)
    assert pg("SELECT FROM layer_styles") in ([], None)


def test_qgis_shows_a_replicas_aliases_lists_and_relations(strata, water, pg, tmp_path):
    synced(strata, pg)
    url = urlsplit(pg.url)
    login = {"host": url.hostname, "port": str(url.port), "user": url.username}
    source = login | {"password": url.password, "db": pg.name, "table": "mains", "child": "valves"}
    assert Qgis(tmp_path / "qgis")("replica_form", source) == {
        "draws": True,
        "aliases": {"material": "Made <of>"},
        "lists": {"material": [{"Plastic": "PVC"}, {"DI": "DI"}, {"R&D": ODD}]},
        "relations": [{"main": "gid"}],
    }


def test_the_schema_file_carries_the_model_to_another_database(water, tmp_path):
    path = tmp_path / "model.toml"
    water.alter_table("mains", domain_when={("size", "tag"): {"A": "sizes"}})
    path.write_text(water.schema().toml)
    other = geostrata.create(tmp_path / "other")
    other.apply_schema(path)
    assert other.schema() == water.schema()
    assert [it.used_by for it in other.domains()] == [["mains.material"], ["mains.size"]]

    path.write_text(path.read_text().replace('name = "length"', 'name = "metres"'))
    with pytest.raises(geostrata.RefusedError, match="column length of mains"):
        water.apply_schema(path)
    path.write_text(path.read_text().replace('"metres"', '"metres"\nwas = "length"'))
    assert water.apply_schema(path).changes == ["mains: column length renamed to metres"]
    assert water.get("mains", "A").metres == 5


def test_an_ogc_client_finds_the_model_and_is_held_to_it(strata, water):
    with serve(strata) as server:
        user = server.user("surveyor")
        schema = server.call("GET", "/ogc/collections/mains/schema", user).json()
        found = schema["properties"]
        assert (schema["description"], schema["required"]) == ("Water mains", ["tag"])
        assert (found["material"]["title"], found["material"]["default"]) == ("Made <of>", "PVC")
        assert found["material"]["enum"] == ["PVC", "DI", ODD]
        assert found["material"]["x-ogc-codelist"]["oneOf"][0] == {
            "const": "PVC",
            "title": "Plastic",
        }
        assert (found["size"]["maximum"], found["tag"]["maxLength"]) == (900, 4)
        assert found["length"]["readOnly"]

        def add(**properties):
            feature = {"type": "Feature", "geometry": None, "properties": properties}
            kind = {"Content-Type": "application/geo+json"}
            return server.call("POST", "/ogc/collections/mains/items", user, feature, kind).status

        assert (add(tag="C", material="cheese"), add(tag="C")) == (400, 201)
    added = water.get("mains", "C")
    assert (added.material, len(added.gid)) == ("PVC", 36)
