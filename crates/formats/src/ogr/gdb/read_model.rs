//! A File Geodatabase's model, from the XML definitions in its table `GDB_Items`.

use geostrata_model::definition::ReferenceDefinition;
use geostrata_model::geometry::ShapeType;
use geostrata_model::{
    Case, Code, Domain, GLOBAL_ID, OnDelete, Relationship, Tracking, Type, same_name,
};

use super::Item;
use super::vocabulary::{
    FIELD_TYPES, MERGE_POLICIES, SPLIT_POLICIES, TRACKING, meaning, subtype_domain,
};
use crate::markup::{Node, abstract_of};
use crate::{LayerInfo, TableModel};

/// The kinds of item that are tables, or that hold no part of the model.
const HARMLESS: [&str; 4] = ["DEFeatureClassInfo", "DETableInfo", "DEWorkspace", "DERaster"];

/// Gives the layers their model. With `is_whole_file`, the first also gets what belongs to no table.
pub(in crate::ogr) fn read(items: &[Item], layers: &mut [&mut LayerInfo], is_whole_file: bool) {
    let mut others = TableModel::default();
    let mut parsed = Vec::new();
    for item in items {
        match Node::parse(&item.definition) {
            Some(node) if node.name().contains("Domain") => match domain(&node) {
                Some(domain) => others.domains.push(domain),
                None => {
                    others.losses.push(format!("the domain {}, whose type is not known", item.name))
                }
            },
            Some(node) => parsed.push((item, node)),
            None => {
                others.losses.push(format!("the definition of {}, which is not XML", item.name))
            }
        }
    }
    for (item, node) in &parsed {
        let kind = node.name();
        if let Some(info) = layers.iter_mut().find(|info| same_name(&info.name, &item.name)) {
            read_table(node, &others, info);
            info.model.table.description = abstract_of(&item.documentation);
        } else if kind == "DEFeatureDataset" {
            let notice = format!("the tables of the feature dataset {} are not grouped", item.name);
            layers
                .iter_mut()
                .take(usize::from(is_whole_file))
                .for_each(|it| it.notices.push(notice.clone()));
        } else if let Some(kind) =
            kind.strip_prefix("DE").filter(|it| *it != "RelationshipClassInfo")
            && !HARMLESS.iter().any(|it| node.name().starts_with(it))
        {
            others.losses.push(format!("the {} {}", in_words(kind), item.name));
        }
    }
    for (item, node) in parsed.iter().filter(|(_, node)| node.name() == "DERelationshipClassInfo") {
        if read_relationship(&item.name, node, layers).is_none() {
            others.losses.push(format!("the relationship {}, which has no keys", item.name));
        }
    }
    if let Some(first) = layers.first_mut().filter(|_| is_whole_file) {
        others.domains.iter().for_each(|domain| first.model.add_domain(domain));
        first.model.losses.append(&mut others.losses);
    }
}

/// `GeometricNetwork` as `geometric network`.
fn in_words(kind: &str) -> String {
    let letters =
        kind.chars().flat_map(|c| [c.is_uppercase().then_some(' '), Some(c.to_ascii_lowercase())]);
    String::from_iter(letters.flatten()).trim().to_owned()
}

/// A geodatabase wants a label for every code, so one that repeats its code is none.
fn labelled(code: &str, label: Option<&str>) -> Code {
    Code { code: code.to_owned(), label: label.filter(|label| *label != code).map(str::to_owned) }
}

fn domain(node: &Node) -> Option<Domain> {
    let text = |name| node.get(name).map(str::to_owned);
    let code = |it: &Node| Some(labelled(&it.child("Code")?.text, it.get("Name")));
    Some(Domain {
        description: text("Description"),
        min: text("MinValue"),
        max: text("MaxValue"),
        split: meaning(&SPLIT_POLICIES, node.get("SplitPolicy")),
        merge: meaning(&MERGE_POLICIES, node.get("MergePolicy")),
        codes: node.list("CodedValues").iter().filter_map(code).collect(),
        ..Domain::new(node.get("DomainName")?, meaning(&FIELD_TYPES, node.get("FieldType"))?)
    })
}

/// Gives a column the type `uuid`, which GDAL hands over as text.
fn make_uuid(info: &mut LayerInfo, name: &str) {
    if let Some(field) = info.fields.iter_mut().find(|it| it.is_named(name) && it.ty == Type::Text)
    {
        field.ty = Type::Uuid;
        let column = info.model.column(field);
        (column.ty, column.length) = (Type::Uuid, None);
    }
}

fn read_table(node: &Node, all: &TableModel, info: &mut LayerInfo) {
    let name = info.name.clone();
    info.model.table.alias = node.get("AliasName").filter(|it| *it != name).map(str::to_owned);
    for declared in node.list("GPFieldInfoExs") {
        let named = declared.get("Name").unwrap_or_default();
        if meaning(&FIELD_TYPES, declared.get("FieldType")) == Some(Type::Uuid) {
            make_uuid(info, named);
        }
        let Some(field) = info.fields.iter().find(|field| field.is_named(named)) else { continue };
        let column = info.model.column(field);
        column.alias = declared.get("AliasName").filter(|it| *it != named).map(str::to_owned);
        column.domain = declared.get("DomainName").map(str::to_owned);
        column.shape = field.geometry.as_ref().and_then(|it| ShapeType::from_code(it.declared));
        if declared.get("FieldType") == Some("esriFieldTypeGlobalID") && field.ty == Type::Uuid {
            (column.default, column.not_null) = (Some(GLOBAL_ID.to_owned()), false);
        }
    }
    for (what, tag) in TRACKING.into_iter().filter(|_| node.is("EditorTrackingEnabled")) {
        let field = node.get(tag).and_then(|name| info.fields.iter().find(|it| it.is_named(name)));
        let Some(field) = field else { continue };
        if matches!(what, Tracking::Created | Tracking::Edited) && !node.is("IsTimeInUTC") {
            info.model
                .losses
                .push(format!("the editor tracking of {name}.{} in local time", field.name));
        } else {
            let column = info.model.column(field);
            (column.tracks, column.default) = (Some(what), None);
        }
    }
    read_subtypes(node, all, info);
    let columns = info.model.table.columns.iter();
    let used = columns.flat_map(|it| it.cases.iter().map(|case| &case.domain).chain([&it.domain]));
    for domain in Vec::from_iter(used.flatten().filter_map(|name| all.domain(name))) {
        info.model.add_domain(domain);
    }
    for (list, what) in [("AttributeRules", "attribute rule"), ("FieldGroups", "contingent values")]
    {
        let names = node.list(list).iter().map(|it| it.get("Name").unwrap_or_default());
        info.model.losses.extend(names.map(|it| format!("the {what} {it} of {name}")));
    }
}

/// Makes the subtypes a domain of their column, and what each says of another column a case of that.
fn read_subtypes(node: &Node, all: &TableModel, info: &mut LayerInfo) {
    let field_named = |name: Option<&str>| {
        info.fields.iter().find(|it| name.is_some_and(|name| it.is_named(name)))
    };
    let subtypes = node.list("Subtypes");
    let Some(chooser) = field_named(node.get("SubtypeFieldName")).filter(|_| !subtypes.is_empty())
    else {
        return;
    };
    let mut domain = Domain::new(subtype_domain(&info.name), chooser.ty);
    for subtype in subtypes {
        let Some(code) = subtype.get("SubtypeCode") else { continue };
        domain.codes.push(labelled(code, subtype.get("SubtypeName")));
        for declared in subtype.list("FieldInfos") {
            let Some(field) = field_named(declared.get("FieldName")).filter(|it| *it != chooser)
            else {
                continue;
            };
            let column = info.model.column(field);
            let own_default = column.default.as_deref().and_then(geostrata_model::constant_of);
            let own_default = own_default.map(|value| value.to_string());
            let other = |tag, own: &Option<String>| {
                declared.get(tag).map(str::to_owned).filter(|it| Some(it) != own.as_ref())
            };
            let case = Case {
                when: code.to_owned(),
                domain: other("DomainName", &column.domain),
                default: other("DefaultValue", &own_default),
            };
            if case.domain.is_some() || case.default.is_some() {
                column.depends_on = Some(chooser.name.clone());
                column.cases.push(case);
            }
        }
    }
    info.model.table.subtype = Some(chooser.name.clone());
    let column = info.model.column(chooser);
    let first = node
        .get("DefaultSubtypeCode")
        .filter(|code| domain.codes.iter().any(|it| it.code == *code));
    column.default = first.map(str::to_owned).or(column.default.take());
    if column
        .domain
        .as_ref()
        .and_then(|name| all.domain(name))
        .is_none_or(|own| own.codes != domain.codes)
    {
        column.domain = Some(domain.name.clone());
        info.model.add_domain(&domain);
    }
}

/// Adds a relationship class to the table that holds its foreign keys, if that is among the layers.
fn read_relationship(name: &str, node: &Node, layers: &mut [&mut LayerInfo]) -> Option<()> {
    let class = |side: &str| Some(node.list(&format!("{side}ClassNames")).first()?.text.as_str());
    let keys = node.list("OriginClassKeys").iter().chain(node.list("DestinationClassKeys"));
    let key = |role: String| {
        keys.clone().find(|it| it.get("KeyRole") == Some(&role))?.get("ObjectKeyName")
    };
    let label = |tag| node.get(tag).map(str::to_owned);
    let relationship = Relationship {
        name: name.to_owned(),
        forward: label("ForwardPathLabel"),
        backward: label("BackwardPathLabel"),
        media: node.is("IsAttachmentRelationship"),
    };
    let cardinality = node.get("Cardinality")?;
    let has_link_table = cardinality == "esriRelCardinalityManyToMany" || node.is("IsAttributed");
    let (holder, sides) = match has_link_table {
        true => (name, &["Origin", "Destination"][..]),
        false => (class("Destination")?, &["Origin"][..]),
    };
    let cascades = has_link_table || node.is("IsComposite");
    for side in sides {
        let (table, to) = (class(side)?, key(format!("esriRelKeyRole{side}Primary"))?);
        let column = key(format!("esriRelKeyRole{side}Foreign"))?;
        let mut parents = layers.iter().filter(|info| same_name(&info.name, table));
        let is_to_uuid =
            parents.any(|info| info.fields.iter().any(|it| it.is_named(to) && it.ty == Type::Uuid));
        let Some(info) = layers.iter_mut().find(|info| same_name(&info.name, holder)) else {
            break;
        };
        if is_to_uuid {
            make_uuid(info, column);
        }
        let columns = vec![column.to_owned()];
        let model = &mut info.model;
        if cardinality == "esriRelCardinalityOneToOne" {
            model.table.unique.push(columns.clone());
        }
        if !node.list("RelationshipRules").is_empty() {
            model.losses.push(format!("the rules of the relationship {name}"));
        }
        model.table.references.push(ReferenceDefinition {
            columns,
            table: table.to_owned(),
            to: vec![to.to_owned()],
            on_delete: if cascades { OnDelete::Cascade } else { OnDelete::Refuse },
            relationship: Some(relationship.clone()),
        });
    }
    Some(())
}
