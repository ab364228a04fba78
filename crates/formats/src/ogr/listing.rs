//! What `ogrinfo` says of a file's layers.

/// A layer, as `ogrinfo -so` describes it.
pub(super) struct Listed {
    pub(super) name: String,
    pub(super) fields: Vec<ListedField>,
    pub(super) geometry_columns: usize,
    pub(super) has_heights: bool,
}

pub(super) struct ListedField {
    pub(super) name: String,
    /// GDAL's name for the type and its subtype, such as `Real(Float32)` or `StringList`.
    pub(super) ty: String,
    pub(super) is_not_null: bool,
    pub(super) width: Option<u32>,
}

const TYPES: [&str; 6] = ["Integer", "Real", "String", "Binary", "Date", "Time"];

impl ListedField {
    /// Reads a line such as `depth: Real(Float32) (0.0) NOT NULL DEFAULT 1`.
    fn parse(line: &str) -> Option<Self> {
        let is_type = |rest: &str| TYPES.iter().any(|ty| rest.starts_with(ty));
        let (at, _) = line.match_indices(": ").find(|(at, _)| is_type(&line[at + 2..]))?;
        // A default, an alias or a comment follows the constraints, and may hold any words.
        let declaration = line[at + 2..].split(',').next()?.split(" DEFAULT ").next()?;
        Some(Self {
            name: line[..at].to_owned(),
            ty: declaration.split(' ').next()?.to_owned(),
            width: declaration
                .split_once(" (")
                .and_then(|(_, rest)| rest.split('.').next()?.parse().ok()),
            is_not_null: declaration.contains(" NOT NULL"),
        })
    }

    pub(super) fn is_number(&self) -> bool {
        (self.ty.starts_with("Integer") || self.ty.starts_with("Real"))
            && !self.ty.contains("Boolean")
    }
}

impl Listed {
    /// Whether a GeoPackage cannot hold it. That keeps only the first geometry column, and older
    /// GDAL puts lists in it as text that cannot be taken apart again.
    pub(super) fn needs_sqlite(&self) -> bool {
        self.geometry_columns > 1 || self.fields.iter().any(|field| field.ty.contains("List"))
    }
}

pub(super) fn parse(output: &str) -> Vec<Listed> {
    let mut layers: Vec<Listed> = Vec::new();
    for line in output.lines() {
        if let Some(name) = line.strip_prefix("Layer name: ") {
            let name = name.to_owned();
            layers.push(Listed {
                name,
                fields: Vec::new(),
                geometry_columns: 0,
                has_heights: false,
            });
        } else if let Some(layer) = layers.last_mut() {
            let is_geometry = line.starts_with("Geometry: ") || line.starts_with("Geometry (");
            if let Some(field) = ListedField::parse(line).filter(|_| !line.starts_with(' ')) {
                layer.fields.push(field);
            } else if is_geometry && !line.ends_with(": None") {
                layer.geometry_columns += 1;
                layer.has_heights |= line.contains(": 3D ");
            }
        }
    }
    layers
}
