"""Photos and other files that belong to a row."""

from geostrata._connection import Connection
from geostrata._records import Outcome, Record
from geostrata._requests import key_text, members
from geostrata._signatures import checked_methods
from geostrata._values import File, Reference


@checked_methods
class Attachments(Connection):
    def attachments(
        self, table: str, key: object, *, at: Reference = "default", stored_in: str | None = None
    ) -> list[Record]:
        """The attachments of a row, each with its `id`, `name`, `content_type` and `bytes`."""
        request = members(locals(), key=None) | {"key": key_text(key)}
        return list(self._run("listAttachments", request).attachments)

    def add_attachment(
        self,
        table: str,
        key: object,
        file: File,
        *,
        file_name: str | None = None,
        content_type: str | None = None,
        stored_in: str | None = None,
        version: str | None = None,
        message: str | None = None,
    ) -> Outcome:
        """Attaches a file to a row. The outcome has the new `attachment`."""
        request = members(locals(), key=None) | {"key": key_text(key)}
        return Outcome(self._write("addAttachment", request))

    def get_attachment(
        self,
        table: str,
        key: object,
        attachment: str | int,
        out: File,
        *,
        at: Reference = "default",
        stored_in: str | None = None,
        overwrite: bool = False,
    ) -> Record:
        """Writes the attachment that has this id or name to the file `out`."""
        request = members(locals(), key=None) | {
            "key": key_text(key),
            "attachment": str(attachment),
        }
        return Record(self._run("getAttachment", request))

    def delete_attachment(
        self,
        table: str,
        key: object,
        attachment: str | int,
        *,
        stored_in: str | None = None,
        version: str | None = None,
        message: str | None = None,
    ) -> Outcome:
        """Deletes the attachment that has this id or name. Earlier states still have it."""
        request = members(locals(), key=None) | {
            "key": key_text(key),
            "attachment": str(attachment),
        }
        return Outcome(self._write("deleteAttachment", request))
