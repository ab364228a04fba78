//! The columns with which an Esri archive class says when a row held.

/// When the row began to hold.
pub const FROM_DATE: &str = "GDB_FROM_DATE";
/// When the row ceased to hold.
pub const TO_DATE: &str = "GDB_TO_DATE";
/// Whether the row stands for a deletion.
pub const IS_DELETE: &str = "GDB_IS_DELETE";
/// The row's branch; 0 is the default one.
pub const BRANCH_ID: &str = "GDB_BRANCH_ID";
/// The row's number in the archive, which orders the rows of one moment.
pub const ARCHIVE_OID: &str = "GDB_ARCHIVE_OID";
/// Who deleted the row, in a branch-versioned archive.
pub const DELETED_BY: &str = "GDB_DELETED_BY";
/// The usual names of the column in which editor tracking says who last wrote a row.
pub const EDITORS: [&str; 5] =
    ["last_edited_user", "Editor", "LastEditor", "last_editor", "LastUser"];
/// Every column that is not the table's own data.
pub const BOOKKEEPING: [&str; 7] =
    [FROM_DATE, TO_DATE, IS_DELETE, BRANCH_ID, ARCHIVE_OID, "GDB_DELETED_AT", DELETED_BY];
/// The start of the year 9999, in microseconds: a row that ends then or later has not ended.
pub const NO_END: i64 = 253_370_764_800_000_000;
