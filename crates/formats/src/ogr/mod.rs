//! Formats that GDAL converts, to and from a temporary GeoPackage. See `docs/formats/gdal.md`.
//!
//! Several of GDAL's drivers leave out or change data without a warning. For those, a module
//! surveys the source first, to find the options that GDAL needs and what it has to hand over.

mod dxf;
mod gdb;
mod gml;
mod gpx;
mod kml;
mod listing;
mod read;
mod run;
mod survey;
mod write;
mod xml;

use std::path::Path;

pub(crate) use gdb::types::restore as restore_geodatabase_types;
pub(crate) use read::open;
pub(crate) use write::write;

/// A format, by the names of GDAL's drivers.
struct Driver {
    extensions: &'static [&'static str],
    /// Those that may read it.
    readers: &'static [&'static str],
    /// Whether the first of them writes it, too.
    is_written: bool,
}

const fn driver(
    extensions: &'static [&'static str],
    readers: &'static [&'static str],
    is_written: bool,
) -> Driver {
    Driver { extensions, readers, is_written }
}

/// Only formats that hold their own data: none that can point to other files or to a server.
const DRIVERS: &[Driver] = &[
    driver(&["gml"], &["GML"], true),
    driver(&["xml"], &["GML", "LVBAG"], false),
    driver(&["gdb"], &["OpenFileGDB"], true),
    driver(&["kml", "kmz"], &["LIBKML", "KML"], true),
    driver(&["gpx"], &["GPX"], true),
    driver(&["mif"], &["MapInfo File"], true),
    driver(&["dxf"], &["DXF"], false),
    driver(&["dgn"], &["DGN"], false),
    driver(&["dwg"], &["CAD"], false),
    driver(&["ods"], &["ODS"], true),
    driver(&["gmt"], &["OGR_GMT"], true),
    driver(&["jml"], &["JML"], true),
    driver(&["topojson"], &["TopoJSON"], false),
    driver(&["osm", "pbf"], &["OSM"], false),
    driver(&["e00"], &["AVCE00"], false),
    driver(&["000"], &["S57"], false),
    driver(&["sos"], &["SOSI"], false),
    driver(&["sxf"], &["SXF"], false),
    driver(&["nc"], &["netCDF"], false),
];

/// The namespace of GML whose `gml:id`s were made up in writing it, and so are not data.
const NAMESPACE: &str = "urn:geostrata:export";

fn driver_of(path: &Path) -> Option<&'static Driver> {
    let extension = path.extension()?.to_str()?.to_lowercase();
    DRIVERS.iter().find(|driver| driver.extensions.contains(&extension.as_str()))
}

pub(crate) fn knows(path: &Path) -> bool {
    driver_of(path).is_some()
}

impl Driver {
    fn is(&self, extension: &str) -> bool {
        self.extensions.contains(&extension)
    }
}
