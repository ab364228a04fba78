//! Files going into and out of a database.

mod apply;
mod export;
mod import;
mod site;
mod three_way;
