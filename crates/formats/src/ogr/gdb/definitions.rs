//! The XML with which a File Geodatabase defines domains, relationship classes and tables.

use geostrata_model::definition::{ColumnDefinition, ReferenceDefinition};
use geostrata_model::{Code, Domain, OnDelete, Type, constant_of};

use super::vocabulary::{
    FIELD_TYPES, MERGE_POLICIES, SPLIT_POLICIES, TRACKING, subtype_domain, word,
};
use crate::TableModel;
use crate::markup::Node;

/// An element of one of Esri's types.
fn typed(name: &str, ty: &str, children: impl IntoIterator<Item = Node>) -> Node {
    Node::branch(&format!("{name} xsi:type=\"typens:{ty}\""), children)
}

fn root(ty: &str, children: Vec<Node>) -> Node {
    let namespaces = "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\" \
        xmlns:xs=\"http://www.w3.org/2001/XMLSchema\" xmlns:typens=\"http://www.esri.com/schemas/ArcGIS/10.1\"";
    typed(&format!("{ty} {namespaces}"), ty, children)
}

/// The type of the field that GDAL makes of a column, and XML Schema's name for that.
fn stored_as(ty: Type) -> (Type, &'static str) {
    match ty {
        Type::Int16 => (ty, "short"),
        Type::Boolean | Type::Int32 => (Type::Int32, "int"),
        Type::Float32 => (ty, "float"),
        Type::Int64 | Type::Float64 | Type::Decimal(..=18, 0) | Type::Decimal(..=15, _) => {
            (Type::Float64, "double")
        }
        Type::Date | Type::Timestamp | Type::Instant => (Type::Timestamp, "dateTime"),
        Type::Uuid => (ty, "string"),
        _ => (Type::Text, "string"),
    }
}

fn value(name: &str, text: &str, ty: Type) -> Node {
    let text = match ty {
        Type::Boolean => u8::from(text == "true").to_string(),
        Type::Date => format!("{text}T00:00:00"),
        Type::Uuid => format!("{{{}}}", text.to_uppercase()),
        _ => text.to_owned(),
    };
    Node::leaf(&format!("{name} xsi:type=\"xs:{}\"", stored_as(ty).1), text)
}

/// Whether a geodatabase can hold a domain. Its ranges have two ends, and are not of text.
pub(super) fn can_hold(domain: &Domain) -> bool {
    !domain.is_range()
        || (domain.min.is_some() && domain.max.is_some() && stored_as(domain.ty).1 != "string")
}

pub(super) fn domain(domain: &Domain) -> Node {
    let field_type = word(&FIELD_TYPES, Some(stored_as(domain.ty).0));
    let mut parts = vec![
        Node::leaf("DomainName", &domain.name),
        Node::leaf("FieldType", field_type.unwrap_or_default()),
        Node::leaf(
            "MergePolicy",
            word(&MERGE_POLICIES, domain.merge).unwrap_or("esriMPTDefaultValue"),
        ),
        Node::leaf(
            "SplitPolicy",
            word(&SPLIT_POLICIES, domain.split).unwrap_or("esriSPTDefaultValue"),
        ),
        Node::leaf("Description", domain.description.as_deref().unwrap_or_default()),
        Node::leaf("Owner", ""),
    ];
    if let Some((min, max)) = domain.min.as_ref().zip(domain.max.as_ref()) {
        parts.extend([value("MaxValue", max, domain.ty), value("MinValue", min, domain.ty)]);
        return root("GPRangeDomain2", parts);
    }
    let code = |it: &Code| {
        let label = Node::leaf("Name", it.label.as_ref().unwrap_or(&it.code));
        typed("CodedValue", "CodedValue", [label, value("Code", &it.code, domain.ty)])
    };
    parts.push(typed("CodedValues", "ArrayOfCodedValue", domain.codes.iter().map(code)));
    root("GPCodedValueDomain2", parts)
}

/// The column whose codes are the subtypes, with those. A geodatabase wants integers of at
/// most 32 bits.
pub(super) fn subtypes(model: &TableModel) -> Option<(&ColumnDefinition, &Domain)> {
    let column = model.table.column(model.table.subtype.as_ref()?)?;
    let domain = model.domain(column.domain.as_ref()?)?;
    (matches!(column.ty, Type::Int16 | Type::Int32) && !domain.codes.is_empty())
        .then_some((column, domain))
}

/// Whether a domain is written as one. The subtypes' own is written as the subtypes.
pub(super) fn is_written(model: &TableModel, domain: &Domain) -> bool {
    can_hold(domain)
        && !(subtypes(model).is_some() && domain.name == subtype_domain(&model.table.name))
}

fn domain_name(model: &TableModel, name: Option<&String>) -> Option<Node> {
    let domain = model.domain(name?).filter(|domain| is_written(model, domain))?;
    Some(Node::leaf("DomainName", &domain.name))
}

fn own_default(column: &ColumnDefinition) -> Option<String> {
    Some(constant_of(column.default.as_ref()?)?.to_string())
}

fn subtype_elements(model: &TableModel) -> Option<[Node; 3]> {
    let (chooser, domain) = subtypes(model)?;
    let subtype = |code: &Code| {
        let field = |column: &ColumnDefinition| {
            let cases =
                column.cases.iter().filter(|_| column.depends_on.as_ref() == Some(&chooser.name));
            let case = cases.into_iter().find(|case| case.when == code.code);
            let domain = domain_name(
                model,
                case.and_then(|it| it.domain.as_ref()).or(column.domain.as_ref()),
            );
            let default = case.and_then(|it| it.default.clone()).or_else(|| own_default(column));
            let default = default.map(|text| value("DefaultValue", &text, column.ty));
            (domain.is_some() || default.is_some()).then(|| {
                let parts = [Some(Node::leaf("FieldName", &column.name)), domain, default];
                typed("SubtypeFieldInfo", "SubtypeFieldInfo", parts.into_iter().flatten())
            })
        };
        let fields =
            model.table.columns.iter().filter(|it| it.name != chooser.name).filter_map(field);
        let parts = [
            Node::leaf("SubtypeName", code.label.as_ref().unwrap_or(&code.code)),
            Node::leaf("SubtypeCode", &code.code),
            typed("FieldInfos", "ArrayOfSubtypeFieldInfo", fields),
        ];
        typed("Subtype", "Subtype", parts)
    };
    Some([
        Node::leaf("SubtypeFieldName", &chooser.name),
        Node::leaf(
            "DefaultSubtypeCode",
            own_default(chooser).unwrap_or_else(|| domain.codes[0].code.clone()),
        ),
        typed("Subtypes", "ArrayOfSubtype", domain.codes.iter().map(subtype)),
    ])
}

/// The one GlobalID that a table can have.
pub(super) fn global_id(model: &TableModel) -> Option<&ColumnDefinition> {
    model.table.columns.iter().find(|column| column.is_global_id())
}

/// Adds the model to the definition that GDAL has given a table.
pub(super) fn complete_table(definition: &mut Node, model: &TableModel) {
    let global_id = global_id(model);
    for field in definition.child_mut("GPFieldInfoExs").into_iter().flat_map(|it| &mut it.children)
    {
        let Some(column) = field.get("Name").and_then(|name| model.table.column(name)) else {
            continue;
        };
        let alias = column.alias.as_ref().map(|alias| Node::leaf("AliasName", alias));
        field.put_after(
            "Name",
            alias.into_iter().chain(domain_name(model, column.domain.as_ref())).collect(),
        );
        if Some(column) == global_id && field.get("FieldType") == Some("esriFieldTypeGUID") {
            field
                .child_mut("FieldType")
                .into_iter()
                .for_each(|it| it.text = "esriFieldTypeGlobalID".into());
            let flags = [("IsNullable", false), ("Required", true), ("Editable", false)];
            field.put_after("FieldType", flags.map(|(name, is_so)| Node::leaf(name, is_so)).into());
        }
    }
    let mut parts =
        Vec::from_iter(model.table.alias.iter().map(|alias| Node::leaf("AliasName", alias)));
    if let Some(column) = global_id {
        parts.extend([
            Node::leaf("HasGlobalID", true),
            Node::leaf("GlobalIDFieldName", &column.name),
        ]);
    }
    parts.extend(subtype_elements(model).into_iter().flatten());
    let tracked = TRACKING.into_iter().filter_map(|(what, tag)| {
        let column = model
            .table
            .columns
            .iter()
            .find(|it| it.tracks == Some(what) && it.ty != Type::Timestamp)?;
        Some(Node::leaf(tag, &column.name))
    });
    let tracked = Vec::from_iter(tracked);
    parts.extend((!tracked.is_empty()).then(|| Node::leaf("EditorTrackingEnabled", true)));
    parts.extend(tracked);
    definition.put_after("EXTCLSID", parts);
}

/// A relationship class.
pub(super) struct RelationshipClass<'a> {
    pub(super) name: String,
    /// The table that has the foreign keys.
    pub(super) holder: &'a TableModel,
    pub(super) origin: &'a ReferenceDefinition,
    /// A link table's other reference.
    pub(super) destination: Option<&'a ReferenceDefinition>,
}

impl RelationshipClass<'_> {
    /// Esri's number and word for the cardinality.
    pub(super) fn cardinality(&self) -> (i32, &'static str) {
        let table = &self.holder.table;
        match self.destination {
            Some(_) => (3, "esriRelCardinalityManyToMany"),
            None if table.unique.contains(&self.origin.columns)
                || table.key == self.origin.columns =>
            {
                (1, "esriRelCardinalityOneToOne")
            }
            None => (2, "esriRelCardinalityOneToMany"),
        }
    }

    /// The origin and the destination.
    pub(super) fn tables(&self) -> [&str; 2] {
        [&self.origin.table, self.destination.map_or(&self.holder.table.name, |it| &it.table)]
    }

    /// `number` is that of its row in `GDB_Items`.
    pub(super) fn definition(&self, number: usize) -> Node {
        let relationship = self.origin.relationship.clone().unwrap_or_default();
        let is_composite = self.destination.is_none() && self.origin.on_delete == OnDelete::Cascade;
        let [origin, destination] = self.tables();
        let keys = |side: &str, reference: &ReferenceDefinition| {
            let keys = [(&reference.to, "Primary"), (&reference.columns, "Foreign")].map(
                |(names, role)| {
                    let parts = [
                        Node::leaf("ObjectKeyName", names.concat()),
                        Node::leaf("ClassKeyName", ""),
                        Node::leaf("KeyRole", format!("esriRelKeyRole{side}{role}")),
                    ];
                    typed("RelationshipClassKey", "RelationshipClassKey", parts)
                },
            );
            typed(&format!("{side}ClassKeys"), "ArrayOfRelationshipClassKey", keys)
        };
        let mut parts = vec![
            Node::leaf("CatalogPath", format!("\\{}", self.name)),
            Node::leaf("Name", &self.name),
            Node::leaf("ChildrenExpanded", false),
            Node::leaf("DatasetType", "esriDTRelationshipClass"),
            Node::leaf("DSID", number),
            Node::leaf("Versioned", false),
            Node::leaf("CanVersion", false),
            Node::leaf("HasOID", false),
            typed("GPFieldInfoExs", "ArrayOfGPFieldInfoEx", []),
            Node::leaf("Cardinality", self.cardinality().1),
            Node::leaf(
                "Notification",
                if is_composite { "esriRelNotificationForward" } else { "esriRelNotificationNone" },
            ),
            Node::leaf("IsAttributed", false),
            Node::leaf("IsComposite", is_composite),
            typed("OriginClassNames", "Names", [Node::leaf("Name", origin)]),
            typed("DestinationClassNames", "Names", [Node::leaf("Name", destination)]),
            Node::leaf("KeyType", "esriRelKeyTypeSingle"),
            Node::leaf("ClassKey", "esriRelClassKeyUndefined"),
            Node::leaf("ForwardPathLabel", relationship.forward.unwrap_or_default()),
            Node::leaf("BackwardPathLabel", relationship.backward.unwrap_or_default()),
            Node::leaf("IsReflexive", origin == destination),
            keys("Origin", self.origin),
        ];
        parts.extend(self.destination.map(|reference| keys("Destination", reference)));
        parts.push(typed("RelationshipRules", "ArrayOfRelationshipRule", []));
        parts.push(Node::leaf(
            "IsAttachmentRelationship",
            relationship.media && self.destination.is_none(),
        ));
        root("DERelationshipClassInfo", parts)
    }
}
