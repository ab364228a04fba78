//! GeoPackage and SQLite files, checked against SQLite itself.

#[cfg(test)]
mod read;
#[cfg(test)]
mod support;
#[cfg(test)]
mod write;
