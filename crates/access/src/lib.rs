//! Accounts, and what each may see and do in a Geostrata database.
