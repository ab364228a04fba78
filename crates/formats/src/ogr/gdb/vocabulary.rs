//! Esri's words for the parts of a model, for reading and for writing.

use geostrata_model::{MergePolicy, SplitPolicy, Tracking, Type};

pub(super) const FIELD_TYPES: [(Type, &str); 12] = [
    (Type::Int16, "esriFieldTypeSmallInteger"),
    (Type::Int32, "esriFieldTypeInteger"),
    (Type::Int64, "esriFieldTypeBigInteger"),
    (Type::Float32, "esriFieldTypeSingle"),
    (Type::Float64, "esriFieldTypeDouble"),
    (Type::Text, "esriFieldTypeString"),
    (Type::Timestamp, "esriFieldTypeDate"),
    (Type::Date, "esriFieldTypeDateOnly"),
    (Type::Time, "esriFieldTypeTimeOnly"),
    (Type::Instant, "esriFieldTypeTimestampOffset"),
    (Type::Uuid, "esriFieldTypeGUID"),
    (Type::Uuid, "esriFieldTypeGlobalID"),
];

pub(super) const SPLIT_POLICIES: [(SplitPolicy, &str); 2] = [
    (SplitPolicy::Duplicate, "esriSPTDuplicate"),
    (SplitPolicy::GeometryRatio, "esriSPTGeometryRatio"),
];

pub(super) const MERGE_POLICIES: [(MergePolicy, &str); 2] = [
    (MergePolicy::Sum, "esriMPTSumValues"),
    (MergePolicy::GeometryWeighted, "esriMPTAreaWeighted"),
];

/// The elements of a table's definition that name its editor-tracking columns.
pub(super) const TRACKING: [(Tracking, &str); 4] = [
    (Tracking::Creator, "CreatorFieldName"),
    (Tracking::Created, "CreatedAtFieldName"),
    (Tracking::Editor, "EditorFieldName"),
    (Tracking::Edited, "EditedAtFieldName"),
];

pub(super) fn meaning<T: Copy>(words: &[(T, &str)], word: Option<&str>) -> Option<T> {
    words.iter().find(|(_, known)| Some(*known) == word).map(|(meaning, _)| *meaning)
}

pub(super) fn word<T: PartialEq>(
    words: &[(T, &'static str)],
    meaning: Option<T>,
) -> Option<&'static str> {
    words.iter().find(|(known, _)| Some(known) == meaning.as_ref()).map(|(_, word)| *word)
}

/// The name of the domain that holds a table's subtypes. A geodatabase has no such domain.
pub(super) fn subtype_domain(table: &str) -> String {
    format!("{table}_subtypes")
}
