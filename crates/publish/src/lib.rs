//! Publishes the history of a table as GeoParquet, and extracts from it.
