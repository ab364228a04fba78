"""Everyday work on one table, as each interface says it. Later steps build on earlier ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data.workload import Workload

if TYPE_CHECKING:
    from geostrata import Database

Scene = Mapping[str, Any]
"""The files and numbers that steps name, as `$name` in their text."""


@dataclass(frozen=True)
class Step:
    """An interface that does not offer the step has None."""

    title: str
    cli: str | None = None
    http: str | None = None
    """A method, a path and perhaps a body, which is JSON or `@` and a file."""
    sql: str | None = None
    python: "Callable[[Database, Scene], object] | None" = None
    read: float = 0
    written: float = 0
    """The shares of the table that it has to read and write, for its floor."""
    counts: Mapping[str, str] = field(default_factory=dict)
    """Members of its report, each with the number of the scene that it has to equal."""
    file: str | None = None
    """The number of the scene that the rows of `$out` have to equal."""


def scene(workload: Workload, scratch: Path) -> Scene:
    a, b, window = workload.edits("a"), workload.edits("b"), workload.grid.window
    return {
        "table": workload.parquet(),
        "a": a.path,
        "b": b.path,
        "out": scratch / "out.parquet",
        "backup": scratch / "backup",
        "window": window,
        "bbox": ",".join(map(str, window)),
        "one": 1,
        "rows": workload.rows,
        "hundredth": workload.rows // 100,
        "inserted": a.inserted,
        "updated": a.updated,
        "changed": a.inserted + a.updated,
        "inside": workload.window_rows(workload.rows),
        "finally": workload.rows + b.inserted,
    }


def _edit_row(db: "Database", _: Scene) -> object:
    with db.edit() as transaction:
        transaction.update("parcels", 7, {"owner": "Ash"})
    return transaction.outcome


def _revert(db: "Database", _: Scene) -> object:
    with db.edit() as transaction:
        transaction.revert(2)
    return transaction.outcome


_A_ROW = 1e-9
_EDITED = {"inserted": "inserted", "updated": "updated"}
_EDIT = '{"operation":"update","table":"parcels","key":"7","values":{"owner":"Ash"}}'
_RAISE = (
    "UPDATE parcels SET assessed_value = assessed_value + {} "
    "WHERE parcel_id % 100 = 0 AND parcel_id <= {}"
)

STEPS = {
    "import": Step(
        "import",
        "import '$table' --table parcels --key parcel_id",
        python=lambda db, it: db.import_(it["table"], "parcels", key="parcel_id"),
        read=1,
        written=1,
        counts={"inserted": "rows"},
    ),
    "version_create": Step(
        "create a version",
        "version create b",
        'POST /api/versions {"name":"b"}',
        python=lambda db, _: db.create_version("b"),
        written=_A_ROW,
    ),
    "load": Step(
        "load 1%",
        "load '$a' --table parcels",
        "POST /api/packages?name=a.parquet&table=parcels @$a",
        python=lambda db, it: db.load(it["a"], table="parcels"),
        read=0.01,
        written=0.01,
        counts=_EDITED,
    ),
    "diff": Step(
        "its differences to a file",
        "diff default@1 default@2 --out '$out'",
        "GET /api/diff/export?from=@1&to=@2&format=parquet",
        "SELECT * FROM diff('parcels', 'default@1', 'default@2')",
        lambda db, it: db.diff("default@1", "default@2", out=it["out"]),
        read=0.02,
        written=0.01,
        file="changed",
    ),
    "feed": Step("the same from the feed", http="GET /feed?after=1", read=0.04),
    "load_version": Step(
        "load 1% into the version",
        "load '$b' --table parcels --version b",
        read=0.01,
        written=0.01,
        counts=_EDITED,
    ),
    "reconcile": Step(
        "reconcile",
        "reconcile b",
        "POST /api/versions/b/reconcile {}",
        python=lambda db, _: db.reconcile("b"),
        read=0.02,
        written=_A_ROW,
        counts=_EDITED,
    ),
    "post": Step(
        "post",
        "post b",
        "POST /api/versions/b/post {}",
        python=lambda db, _: db.post("b"),
        read=0.01,
        written=0.01,
        counts=_EDITED,
    ),
    "revert": Step(
        "revert the first load",
        "revert 2",
        'POST /api/revert {"state":2}',
        python=_revert,
        read=0.02,
        written=0.01,
        counts={"deleted": "inserted", "updated": "updated"},
    ),
    "_branch": Step("", "version create c", written=_A_ROW),
    "_clash": Step("", f"sql '{_RAISE.format(2, '$rows')}' --version c", written=0.01),
    "update": Step(
        "UPDATE 1%",
        sql=_RAISE.format(1, "$rows"),
        python=lambda db, it: db.execute(_RAISE.format(1, it["rows"])),
        read=0.1,
        written=0.01,
        counts={"updated": "hundredth"},
    ),
    "version_list": Step(
        "list versions, one with 1% in conflict",
        "version list",
        "GET /api/versions",
        "SELECT * FROM strata.versions",
        lambda db, _: db.versions(),
        read=0.03,
    ),
    "conflicts": Step(
        "list those conflicts",
        "conflicts c",
        "GET /api/versions/c/conflicts",
        "SELECT * FROM conflicts('c')",
        lambda db, _: db.conflicts("c"),
        read=0.03,
    ),
    "conflicts_page": Step("another page of them", http="GET /api/versions/c/conflicts?offset=5"),
    "resolve": Step(
        "resolve them",
        "resolve c --keep edit",
        'POST /api/versions/c/resolve {"keep":"edit"}',
        python=lambda db, _: db.resolve("c", "edit"),
        read=0.03,
        written=0.001,
        counts={"resolved": "hundredth"},
    ),
    "edit": Step(
        "edit a row",
        "row set parcels 7 owner=Ash",
        f'POST /api/edits {{"edits":[{_EDIT}]}}',
        "UPDATE parcels SET owner = 'Ash' WHERE parcel_id = 7",
        _edit_row,
        written=_A_ROW,
        counts={"updated": "one"},
    ),
    "get": Step(
        "a row by key",
        "row get parcels 7",
        "GET /api/tables/parcels/row?key=7",
        "SELECT * FROM parcels WHERE parcel_id = 7",
        lambda db, _: db.get("parcels", 7),
    ),
    "history": Step(
        "its history",
        "log --table parcels --key 7",
        "GET /api/tables/parcels/history?key=7",
        "SELECT * FROM history('parcels', 7)",
        lambda db, _: db.history("parcels", 7),
    ),
    "log": Step(
        "the log", "log", "GET /api/log", "SELECT * FROM strata.states", lambda db, _: db.log()
    ),
    "table_list": Step(
        "list tables",
        "table list",
        "GET /api/tables",
        "SELECT * FROM strata.tables",
        lambda db, _: db.tables(),
    ),
    "extent": Step(
        "a past extent to a file",
        "export parcels '$out' --at default@1 --bbox $bbox",
        "GET /api/tables/parcels/export?format=parquet&at=@1&bbox=$bbox",
        'SELECT * FROM "parcels@default@1" WHERE ST_Intersects(geometry, ST_MakeEnvelope($bbox))',
        lambda db, it: db.export("parcels", it["out"], at="default@1", bbox=it["window"]),
        read=0.0004,
        written=0.0004,
        file="inside",
    ),
    "export": Step(
        "the table to a file",
        "export parcels '$out'",
        "GET /api/tables/parcels/export?format=parquet",
        "SELECT * FROM parcels",
        lambda db, it: db.export("parcels", it["out"]),
        read=1,
        written=1,
        file="finally",
    ),
    "compress": Step(
        "compress", "compress", python=lambda db, _: db.compress(), read=0.04, written=0.04
    ),
    "check": Step("check", "check", python=lambda db, _: db.check(), read=1),
    "backup": Step(
        "back up",
        "backup '$backup'",
        python=lambda db, it: db.backup(it["backup"]),
        read=1,
        written=1,
    ),
}
"""Those without a title only prepare for others."""
