"""Attachments in Python."""

import os
import sqlite3

import pytest

from frames import geostrata


@pytest.fixture
def hydrants(strata):
    db = geostrata.open(strata.folder / "db")
    db.create_table("hydrants", {"tag": "text", "crew": "text"}, key="tag")
    db.execute("INSERT INTO hydrants VALUES ('H1', 'north'), ('H2', 'south')")
    return db


def test_a_photo_comes_back_from_the_commands_and_from_an_export(hydrants, tmp_path):
    photo = os.urandom(200_000)
    (tmp_path / "front.JPG").write_bytes(photo)
    added = hydrants.add_attachment("hydrants", "H1", tmp_path / "front.JPG").attachment
    assert hydrants.attachments("hydrants", "H1") == [added]
    assert (added.name, added.content_type, added.bytes) == ("front.JPG", "image/jpeg", len(photo))

    hydrants.get_attachment("hydrants", "H1", "front.JPG", tmp_path / "copy.jpg")
    assert (tmp_path / "copy.jpg").read_bytes() == photo
    with pytest.raises(geostrata.Error, match="exists"):
        hydrants.get_attachment("hydrants", "H1", 1, tmp_path / "copy.jpg")
    with pytest.raises(geostrata.NotFoundError):
        hydrants.delete_attachment("hydrants", "H2", 1)

    hydrants.export("hydrants__ATTACH", tmp_path / "out.gpkg")
    stored = sqlite3.connect(tmp_path / "out.gpkg").execute("SELECT DATA FROM hydrants__ATTACH")
    assert stored.fetchall() == [(photo,)]
    assert hydrants.delete_attachment("hydrants", "H1", 1).deleted == 1
    assert hydrants.attachments("hydrants", "H1") == []
