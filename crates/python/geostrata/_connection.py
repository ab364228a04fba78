"""What the methods of a database share."""

from typing import Any

from geostrata import _native
from geostrata._errors import BusyError
from geostrata._records import parsed
from geostrata._requests import as_json
from geostrata._transaction import being_edited


class Connection:
    def __init__(self, native: _native.Database) -> None:
        self._native = native
        self.address = native.address()
        """Its folder, its server's address, or its catalog's URL without the password."""

    def _run(self, operation: str, request: dict[str, object] | None = None) -> Any:
        return parsed(self._native.run(operation, as_json(request or {})))

    def _require_free(self, name: str | None, *, with_parent: bool = False) -> None:
        """A write that waited for its own thread's transaction would wait in vain.

        Without a name, the write may go to any version.
        """
        edited = being_edited(self.address)
        if edited and name is not None:
            version = self._run("getVersion", {"name": name}).version
            edited &= {version.name, version.parent if with_parent else None}
        for each in edited:
            busy = BusyError(f"this thread has a transaction open on {each}")
            busy.hint = "make the change in that transaction, or end it first"
            raise busy

    def _write(self, operation: str, request: dict[str, Any]) -> Any:
        """Runs an operation that changes the request's `version`."""
        self._require_free(request.get("version"))
        return self._run(operation, request)
