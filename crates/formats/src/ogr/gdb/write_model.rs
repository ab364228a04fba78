//! Giving a File Geodatabase its model. GDAL writes the tables, with their lengths, defaults and
//! `NOT NULL`. All else is added to its system tables afterwards.

use std::io;
use std::path::Path;

use geostrata_model::definition::ColumnDefinition;
use geostrata_model::{Field, Type, same_name};
use sha2::{Digest, Sha256};

use super::definitions::{self, RelationshipClass, can_hold, global_id, is_written, subtypes};
use super::table_file::{Row, TableFile};
use crate::TableModel;
use crate::markup::Node;
use crate::model::constant_default;

// The types of items, and of the relations between items.
const CODED_DOMAIN: u128 = 0x8C368B12_A12E_4C7E_9638_C9C64E69E98F;
const RANGE_DOMAIN: u128 = 0xC29DA988_8C3E_45F7_8B5C_18E51EE7BEB4;
const RELATIONSHIP_CLASS: u128 = 0xB606A7E1_FA5B_439C_849C_6E9C2481537B;
const DOMAIN_IN_DATASET: u128 = 0x17E08ADB_2B31_4DCD_8FDD_DF529E88F843;
const DATASET_IN_FOLDER: u128 = 0xDC78F1AB_34E4_43AC_BA47_1C4EABD0E7C7;
const RELATED_THROUGH: u128 = 0x725BADAB_3452_491B_A795_55F32D67229C;

/// A GUID as it is stored, with its first three groups little-endian.
fn stored(guid: u128) -> [u8; 16] {
    let mut bytes = guid.to_be_bytes();
    [0..4, 4..6, 6..8].into_iter().for_each(|group| bytes[group].reverse());
    bytes
}

/// What a geodatabase cannot hold of a table's model, each by name.
pub(in crate::ogr) fn losses(model: &TableModel) -> Vec<String> {
    let table = &model.table;
    let mut losses = Vec::from_iter(
        table.checks.iter().map(|it| format!("the check {} of {}", it.name, table.name)),
    );
    let chooser = subtypes(model).map(|(column, _)| &column.name);
    for column in &table.columns {
        let is_formula = column.default.is_some() && constant_default(column).is_none();
        let faults = [
            (column.computed.is_some(), "the formula"),
            (is_formula && global_id(model) != Some(column), "the default"),
            (column.tracks.is_some() && column.ty == Type::Timestamp, "the editor tracking"),
            (column.depends_on.is_some() && column.depends_on.as_ref() != chooser, "the cases"),
            (table.subtype.as_ref() == Some(&column.name) && chooser.is_none(), "the subtypes"),
            (column.valid, "the check for validity"),
        ];
        let faults = faults.into_iter().filter(|(is_lost, _)| *is_lost);
        losses.extend(faults.map(|(_, what)| format!("{what} of {}.{}", table.name, column.name)));
    }
    losses.extend(
        model.domains.iter().filter(|it| !can_hold(it)).map(|it| format!("the domain {}", it.name)),
    );
    losses.extend(model.views.iter().map(|view| format!("the view {}", view.name)));
    losses.extend(model.rules.iter().map(|rule| format!("the rule {}", rule.name)));
    let wide = table.references.iter().filter(|it| it.columns.len() > 1);
    losses.extend(wide.map(|it| {
        format!("the reference from {} to {}, which has several columns", table.name, it.table)
    }));
    // Attachments belong to one row each.
    let shared = model.link().into_iter().flatten().filter_map(|it| it.relationship.as_ref());
    losses.extend(shared.filter(|it| it.media).take(1).map(|it| {
        format!("the type media of the relationship {}, which is many-to-many", it.name)
    }));
    losses
}

/// The part of a model that GDAL takes from the copy that it converts.
pub(in crate::ogr) fn for_copy(model: &TableModel) -> TableModel {
    let column = |column: &ColumnDefinition| ColumnDefinition {
        not_null: column.not_null || global_id(model) == Some(column),
        length: column.length,
        default: constant_default(column).map(str::to_owned),
        ..ColumnDefinition::new(&column.name, column.ty)
    };
    let mut copy = TableModel::default();
    copy.table.columns = model.table.columns.iter().map(column).collect();
    copy
}

/// The options with which GDAL is to create a table.
pub(in crate::ogr) fn layer_options(object_id: &str, fields: &[Field]) -> Vec<String> {
    let guids =
        fields.iter().filter(|it| it.ty == Type::Uuid && !it.name.contains([',', '=', ':']));
    let guids = Vec::from_iter(guids.map(|field| format!("{}=esriFieldTypeGUID", field.name)));
    let types = (!guids.is_empty()).then(|| format!("COLUMN_TYPES={}", guids.join(",")));
    [format!("FID={object_id}")].into_iter().chain(types).collect()
}

fn relationship_classes<'a>(models: &[&'a TableModel]) -> Vec<RelationshipClass<'a>> {
    let mut classes: Vec<RelationshipClass<'a>> = Vec::new();
    for &holder in models {
        let (link, table) = (holder.link(), &holder.table);
        // A many-to-many relationship has the name of its link table.
        classes.extend(link.map(|[origin, destination]| RelationshipClass {
            name: table.name.clone(),
            holder,
            origin,
            destination: Some(destination),
        }));
        let singles = table.references.iter().filter(|it| it.columns.len() == 1);
        for origin in singles.filter(|it| link.is_none_or(|link| !link.contains(it))) {
            let own = origin.relationship.as_ref().map(|it| it.name.clone());
            let mut name = own.unwrap_or_else(|| format!("{}_{}", origin.table, table.name));
            let taken =
                || classes.iter().map(|it| &it.name).chain(models.iter().map(|it| &it.table.name));
            while taken().any(|other| same_name(other, &name)) {
                name = format!("{name}_{}", origin.columns[0]);
            }
            classes.push(RelationshipClass { name, holder, origin, destination: None });
        }
    }
    classes
}

/// The items of a geodatabase, and the relations between them.
struct Catalog {
    item_file: TableFile,
    items: Vec<Row>,
    relation_file: TableFile,
    relations: Vec<Row>,
}

impl Catalog {
    /// The id of the root folder, which GDAL has drawn at random.
    fn root(&self) -> Vec<u8> {
        self.items.first().map(|row| self.item_file.cell(row, "UUID").to_vec()).unwrap_or_default()
    }

    fn new_id(&self) -> Vec<u8> {
        let count = self.items.len() + self.relations.len();
        Sha256::digest([self.root(), count.to_le_bytes().into()].concat())[..16].to_vec()
    }

    /// The place of a table that GDAL has written under its own name, and the table's id.
    fn table(&self, name: &str) -> Option<(usize, Vec<u8>)> {
        let path = format!("\\{name}");
        let place = self
            .items
            .iter()
            .position(|row| self.item_file.cell(row, "Path") == path.as_bytes())?;
        Some((place, self.item_file.cell(&self.items[place], "UUID").to_vec()))
    }

    fn add(&mut self, ty: u128, name: &str, definition: &Node, more: &[(&str, &[u8])]) -> Vec<u8> {
        let id = self.new_id();
        let mut row = self.item_file.row(&[
            ("UUID", &id),
            ("Type", &stored(ty)),
            ("Name", name.as_bytes()),
            ("PhysicalName", name.to_uppercase().as_bytes()),
            ("Path", b""),
            ("URL", b""),
            ("Definition", definition.to_string().as_bytes()),
            ("Properties", &1_i32.to_le_bytes()),
        ]);
        more.iter().for_each(|(field, value)| self.item_file.set(&mut row, field, value));
        self.items.push(row);
        id
    }

    fn relate(&mut self, ty: u128, origin: &[u8], destination: &[u8]) {
        self.relations.push(self.relation_file.row(&[
            ("UUID", &self.new_id()),
            ("OriginID", origin),
            ("DestID", destination),
            ("Type", &stored(ty)),
            ("Properties", &1_i32.to_le_bytes()),
        ]));
    }

    fn complete_table(&mut self, model: &TableModel) -> Option<()> {
        let (place, _) = self.table(&model.table.name)?;
        let row = &mut self.items[place];
        let mut definition =
            Node::parse(str::from_utf8(self.item_file.cell(row, "Definition")).ok()?)?;
        definitions::complete_table(&mut definition, model);
        self.item_file.set(row, "Definition", definition.to_string().as_bytes());
        let summary =
            Node::branch("dataIdInfo", [Node::leaf("idAbs", model.table.description.as_ref()?)]);
        self.item_file.set(
            row,
            "Documentation",
            Node::branch("metadata", [summary]).to_string().as_bytes(),
        );
        Some(())
    }

    fn add_domains(&mut self, models: &[&TableModel]) {
        let mut seen = std::collections::HashSet::new();
        for domain in models.iter().flat_map(|model| &model.domains) {
            if !seen.insert(&domain.name) || !models.iter().all(|model| is_written(model, domain)) {
                continue;
            }
            let ty = if domain.is_range() { RANGE_DOMAIN } else { CODED_DOMAIN };
            let id = self.add(ty, &domain.name, &definitions::domain(domain), &[]);
            let uses = |column: &ColumnDefinition| {
                let mut names =
                    column.cases.iter().map(|case| &case.domain).chain([&column.domain]);
                names.any(|name| name.as_ref() == Some(&domain.name))
            };
            for model in models.iter().filter(|model| model.table.columns.iter().any(uses)) {
                if let Some((_, table)) = self.table(&model.table.name) {
                    self.relate(DOMAIN_IN_DATASET, &table, &id);
                }
            }
        }
    }

    fn add_relationship(&mut self, class: &RelationshipClass<'_>) {
        let [Some((_, origin)), Some((_, destination))] =
            class.tables().map(|name| self.table(name))
        else {
            return;
        };
        let path = format!("\\{}", class.name);
        let more: [(&str, &[u8]); 3] = [
            ("Path", path.as_bytes()),
            ("DatasetSubtype1", &class.cardinality().0.to_le_bytes()),
            ("DatasetSubtype2", &[0; 4]),
        ];
        let id = self.add(
            RELATIONSHIP_CLASS,
            &class.name,
            &class.definition(self.items.len() + 1),
            &more,
        );
        self.relate(RELATED_THROUGH, &origin, &id);
        self.relate(RELATED_THROUGH, &destination, &id);
        self.relate(DATASET_IN_FOLDER, &self.root(), &id);
    }
}

/// Completes the geodatabase that GDAL has written in `folder`.
pub(in crate::ogr) fn write(folder: &Path, models: &[&TableModel]) -> io::Result<()> {
    let item_file = TableFile::system(folder, "GDB_Items")?;
    let relation_file = TableFile::system(folder, "GDB_ItemRelationships")?;
    let mut catalog = Catalog {
        items: item_file.rows()?,
        relations: relation_file.rows()?,
        item_file,
        relation_file,
    };
    for model in models {
        catalog.complete_table(model);
        let global_id = global_id(model);
        let columns =
            model.table.columns.iter().filter(|it| it.alias.is_some() || global_id == Some(it));
        let columns = Vec::from_iter(columns);
        let Some(mut file) =
            TableFile::named(folder, &model.table.name)?.filter(|_| !columns.is_empty())
        else {
            continue;
        };
        for column in columns {
            let Some(field) = file.field(&column.name) else { continue };
            column.alias.iter().for_each(|alias| field.set_alias(alias));
            if global_id == Some(column) {
                field.make_global_id();
            }
        }
        file.save_fields()?;
    }
    catalog.add_domains(models);
    relationship_classes(models).iter().for_each(|class| catalog.add_relationship(class));
    catalog.item_file.save_rows(&catalog.items)?;
    catalog.relation_file.save_rows(&catalog.relations)
}
