//! Files going into and out of a database.

mod apply;
mod archive;
mod corrections;
mod delivery;
mod delivery_cells;
mod delivery_checks;
mod delivery_formats;
mod delivery_model;
mod delivery_plain;
mod delivery_rules;
mod export;
mod global_ids;
mod import;
mod returning;
mod sheets;
mod site;
mod three_way;
