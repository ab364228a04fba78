"""DuckDB, with extensions taken from their Python packages so that nothing is downloaded."""

from pathlib import Path

import duckdb
import duckdb_extensions


def connect(scratch: Path, *extensions: str) -> duckdb.DuckDBPyConnection:
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "extension_directory": str(scratch / "extensions"),
        "temp_directory": str(scratch / "spill"),
    }
    db = duckdb.connect(config=settings)
    db.execute("SET enable_progress_bar = false")
    for extension in extensions:
        duckdb_extensions.import_extension(extension, con=db)
        db.load_extension(extension)
    return db


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
