"""Files and data frames in and out: imports, loads, exports and working copies."""

import os
from pathlib import Path

from geostrata import _values
from geostrata._connection import Connection
from geostrata._errors import noted, outcome, raise_held, warn
from geostrata._records import (
    Loaded,
    Outcome,
    Record,
    parsed,
)
from geostrata._requests import as_json, members
from geostrata._signatures import checked_methods
from geostrata._transaction import UNDO_HINT
from geostrata._values import (
    ArrowStream,
    Bbox,
    By,
    Copy,
    Crs,
    DateOrder,
    File,
    Formulas,
    Moment,
    Names,
    Reference,
    Side,
)

_FAVOR = 'favor="edit" keeps the side of the data, and favor="target" that of the database'


@checked_methods
class Files(Connection):
    def import_(
        self,
        source: File | ArrowStream,
        table: str | None = None,
        *,
        key: Names | None = None,
        version: str = "default",
        message: str | None = None,
        layer: str | None = None,
        ignore: Names | None = None,
        crs: Crs | None = None,
        xy: tuple[str, str] | None = None,
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        range: str | None = None,
        footer: int | None = None,
        base: Reference | None = None,
        whole: bool = False,
        bbox: Bbox | None = None,
        where: str | None = None,
        copy: Copy | None = None,
        dry_run: bool = False,
        expect: str | None = None,
        by: By = "attribute",
        favor: Side | None = None,
        moment: Moment | None = None,
        force: bool = False,
        no_constraints: bool = False,
        accept_loss: bool = False,
    ) -> Outcome:
        """Makes a table equal to a file or a data frame: creates it, or stores what differs.

        `base` is the reference that the data was read at. Changes made since then are kept.
        `bbox` and `where` name the part of the table that it stands for. A dry run gives `seen`,
        and with that as `expect` the import does exactly the same or fails.
        """
        request = members(locals(), source=None)
        if isinstance(source, str | os.PathLike):
            return outcome(self._write("import", request | members({"file": source})), _FAVOR)
        if table is None:
            raise TypeError("data that is not a file needs the name of a table")
        data = _values.stream(source)
        self._require_free(version)
        return outcome(
            parsed(self._native.import_data(as_json(request | {"file": ""}), data)), _FAVOR
        )

    def import_archive(
        self,
        file: File,
        *more: File,
        table: str | None = None,
        key: Names | None = None,
        time_zone: str | None = None,
        version: str = "default",
        message: str | None = None,
        layer: str | None = None,
        ignore: Names | None = None,
        crs: Crs | None = None,
        xy: tuple[str, str] | None = None,
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        force: bool = False,
        no_constraints: bool = False,
        accept_loss: bool = False,
    ) -> Outcome:
        """Replays exported Esri archive classes, with a state for each edit moment."""
        return outcome(self._write("import", members(locals()) | {"archive": True}))

    def apply(
        self,
        file: File,
        table: str | None = None,
        *,
        version: str = "default",
        message: str | None = None,
        crs: Crs | None = None,
        xy: tuple[str, str] | None = None,
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        range: str | None = None,
        footer: int | None = None,
        accept_loss: bool = False,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Applies a file of rows marked INSERT, UPDATE or DELETE in `fme_db_operation`."""
        return outcome(self._write("apply", members(locals())))

    def load(
        self,
        *files: File,
        commit_type: str | None = None,
        table: str | None = None,
        format: str | None = None,
        facility: str | None = None,
        version: str = "default",
        message: str | None = None,
        submitter: str | None = None,
        key: Names | None = None,
        crs: Crs | None = None,
        xy: tuple[str, str] | None = None,
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        range: str | None = None,
        footer: int | None = None,
        favor: Side | None = None,
        copy: Copy | None = None,
        exact_keys: bool = False,
        dry_run: bool = False,
        errors: File | None = None,
        rejected: File | None = None,
        overwrite: bool = False,
        formulas: Formulas | None = None,
        no_constraints: bool = False,
        accept_loss: bool = False,
        expect: str | None = None,
    ) -> Loaded:
        """Checks a package or plain files, and commits their rows as one batch.

        If the checks fail, the exception's `report` lists what they found. `errors` and `rejected`
        name files to write those rows to.
        """
        done = Loaded({"batch": None} | self._write("loadPackage", members(locals())))
        raise_held(done, done.pop("error", None))
        noted(done)
        warn([f"{done.rejected} of the rows were rejected"] if done.rejected else [])
        return done

    def batches(self, *, limit: int | None = None) -> list[Loaded]:
        """The records of loads, newest first, without their errors."""
        return [Loaded(each) for each in self._run("listBatches", members(locals())).batches]

    def batch(self, batch: int) -> Loaded:
        """One load's files, counts and errors."""
        return Loaded(self._run("getBatch", members(locals())))

    def revert_batch(
        self,
        batch: int,
        *,
        version: str | None = None,
        by: By = "object",
        favor: Side | None = None,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Undoes a load, by default in the highest version that it has been posted to."""
        return outcome(self._write("revertBatch", members(locals())), UNDO_HINT)

    def cancel_batch(self, batch: int) -> Loaded:
        """Stops a load that is running, in any process."""
        return Loaded(self._run("cancelBatch", members(locals())))

    def formats(self) -> list[Record]:
        """The package formats that have been added, and then the built-in ones."""
        return list(self._run("listFormats").formats)

    def format(self, name: str) -> Record:
        """A package format's declaration, as `toml`."""
        return Record(self._run("getFormat", members(locals())))

    def default_commit_type(self, commit_type: str | None = None) -> str:
        """Gives, or first sets, the commit type of loads that get none from a format."""
        return str(self._run("defaultCommitType", members(locals())).commit_type)

    def add_format(
        self, format: File, *, version: str = "default", built_in: bool = False
    ) -> Outcome:
        """Adds a package format, from a TOML file or by a built-in name, and creates its tables.

        With `built_in`, the built-in format takes the place of the database's copy of it.
        """
        path = Path(format)
        is_file = not built_in and (path.is_file() or path.suffix)
        source = {"file": path} if is_file else {"name": os.fspath(format), "built_in": built_in}
        return outcome(self._write("addFormat", members({"version": version, **source})))

    def export(
        self,
        table: str,
        out: File,
        *,
        at: Reference = "default",
        columns: Names | None = None,
        bbox: Bbox | None = None,
        where: str | None = None,
        crs: Crs | None = None,
        with_batch: bool = False,
        xy: tuple[str, str] | None = None,
        overwrite: bool = False,
        formulas: Formulas | None = None,
        accept_loss: bool = False,
    ) -> Record:
        """Writes a table or a saved view to a file, whose extension gives the format."""
        return Record(self._run("exportTable", members(locals())))

    def export_all(
        self,
        out: File,
        *,
        at: Reference = "default",
        overwrite: bool = False,
        accept_loss: bool = False,
    ) -> Record:
        """Writes every table, with the model, to one GeoPackage or File Geodatabase."""
        return Record(self._run("exportAll", members(locals())))

    def checkout(
        self,
        file: File,
        *,
        version: str = "default",
        table: Names | None = None,
        bbox: Bbox | None = None,
        within: object = None,
        where: str | None = None,
        expires: str | None = None,
        overwrite: bool = False,
        accept_loss: bool = False,
    ) -> Record:
        """Writes a GeoPackage of a version, to edit in QGIS or ArcGIS Pro and then check in.

        `within` is a Shapely polygon, its WKT, or a file of polygons. `expires` is a time such as
        "30d".
        """
        request = members(locals(), table=None, within=None)
        area = None if within is None else getattr(within, "wkt", None) or os.fspath(within)  # type: ignore[call-overload]
        request |= {"tables": _values.names(table), "within": area}
        return noted(Record(self._run("checkout", request)))

    def checkin(
        self,
        file: File,
        message: str | None = None,
        *,
        version: str | None = None,
        by: By = "attribute",
        favor: Side | None = None,
        base: Reference | None = None,
        edited_only: bool = False,
        compare_all: bool = False,
        copy: Copy | None = None,
        force: bool = False,
        accept_loss: bool = False,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> Outcome:
        """Commits the edits made in a working copy and refreshes it, or raises `ConflictError`."""
        return outcome(self._write("checkin", members(locals())), _FAVOR)
