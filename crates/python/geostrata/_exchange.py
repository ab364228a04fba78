"""Publications, replicas and Ed-Fi servers. They reach other hosts, so a server refuses them."""

from collections.abc import Mapping

from geostrata import _values
from geostrata._connection import Connection
from geostrata._errors import InvalidError, noted, outcome, raise_held
from geostrata._records import Outcome, Record
from geostrata._requests import members
from geostrata._signatures import checked_methods
from geostrata._values import Bbox, File, Moment, Names


@checked_methods
class Exchange(Connection):
    def publish(
        self,
        table: str,
        url: File,
        *,
        version: str | None = None,
        columns: Names | None = None,
        since: Moment | None = None,
        roll_up: bool = False,
        dry_run: bool = False,
        accept_loss: bool = False,
        with_dropped: bool = False,
        grace: str | None = None,
    ) -> Record:
        """Writes the history that a folder or `s3://BUCKET/PATH` lacks, as GeoParquet."""
        return noted(Record(self._run("publish", members(locals()))))

    def sync(
        self,
        target: File,
        *,
        version: str | None = None,
        table: Names | None = None,
        columns: Names | None = None,
        bbox: Bbox | None = None,
        where: str | None = None,
        qualifier: Mapping[str, str | None] | None = None,
        reset: bool = False,
        schema: str | None = None,
        overwrite: bool = False,
        force: bool = False,
        verify: bool = False,
        repair: bool = False,
        child_version: str | None = None,
        accept_loss: bool = False,
    ) -> Record:
        """Brings a replica in PostGIS, a GeoPackage or SQLite up to date, once.

        `verify` writes nothing, compares every row, and raises `RefusedError` if any differs.
        """
        request = members(locals(), table=None, qualifier=None, verify=None)
        if verify and not repair:
            if child_version is not None:
                raise InvalidError("verifying creates no version")
            known = ("target", "version", "schema", "accept_loss")
            done = Record(self._run("verifyReplica", {name: request.get(name) for name in known}))
            raise_held(done, done.pop("error", None))
            return noted(done)
        pairs = None if qualifier is None else [(old, new or "") for old, new in qualifier.items()]
        return Record(
            self._run("sync", request | {"table": _values.names(table), "qualifier": pairs})
        )

    def pull(
        self,
        url: str,
        *,
        table: Names | None = None,
        key: str | None = None,
        secret: str | None = None,
        secret_file: File | None = None,
        full: bool = False,
        overlap: int = 0,
        page_size: int | None = None,
        retries: int | None = None,
        allow_http: bool = False,
        version: str = "default",
        message: str | None = None,
    ) -> Outcome:
        """Brings tables up to date with an Ed-Fi server, as one state.

        The client's `key` and `secret` are by default `$STRATA_EDFI_KEY` and `$STRATA_EDFI_SECRET`.
        """
        request = members(locals(), table=None, key=None)
        return outcome(self._write("pull", request | {"table": _values.names(table), "key": key}))
