//! A layer's style for QGIS, as QML. It says only how fields are shown and edited. It has no
//! symbols, so QGIS chooses those as usual.

use geostrata_model::Code;
use quick_xml::escape::escape;

/// What a style says of a layer's fields. QGIS works out whatever it leaves unsaid.
#[derive(Default)]
pub struct QgisStyle {
    widgets: String,
    aliases: String,
    split_policies: String,
    defaults: String,
    editable: String,
}

/// Text for an attribute. XML cannot hold control characters at all.
fn attribute(text: &str) -> String {
    escape(text.replace(char::is_control, " ")).into_owned()
}

impl QgisStyle {
    /// Shows a field under another name.
    pub fn alias(&mut self, field: &str, alias: &str) {
        let [field, alias] = [field, alias].map(attribute);
        self.aliases += &format!(r#"<alias field="{field}" name="{alias}"/>"#);
    }

    /// Has a field's value chosen from a list of labels.
    pub fn drop_down(&mut self, field: &str, codes: &[Code]) {
        let entry = |it: &Code| {
            let label = attribute(it.label.as_ref().unwrap_or(&it.code));
            let code = attribute(&it.code);
            let pair = format!(r#"<Option type="QString" name="{label}" value="{code}"/>"#);
            format!(r#"<Option type="Map">{pair}</Option>"#)
        };
        let entries = String::from_iter(codes.iter().map(entry));
        let list = format!(r#"<Option type="List" name="map">{entries}</Option>"#);
        let config = format!(r#"<config><Option type="Map">{list}</Option></config>"#);
        let widget = format!(r#"<editWidget type="ValueMap">{config}</editWidget>"#);
        self.widgets += &format!(r#"<field name="{}">{widget}</field>"#, attribute(field));
    }

    /// Says what the parts of a split feature get, by QGIS's name for that policy.
    pub(crate) fn split_policy(&mut self, field: &str, policy: &str) {
        let field = attribute(field);
        self.split_policies += &format!(r#"<policy field="{field}" policy="{policy}"/>"#);
    }

    /// Gives new features the value of a QGIS expression.
    pub(crate) fn default_value(&mut self, field: &str, expression: &str) {
        let [field, expression] = [field, expression].map(attribute);
        self.defaults += &format!(r#"<default field="{field}" expression="{expression}"/>"#);
    }

    /// Keeps a field from being edited.
    pub(crate) fn read_only(&mut self, field: &str) {
        self.editable += &format!(r#"<field name="{}" editable="0"/>"#, attribute(field));
    }

    /// The style; none if it says nothing.
    pub fn qml(&self) -> Option<String> {
        let sections = [
            ("fieldConfiguration", &self.widgets),
            ("aliases", &self.aliases),
            ("splitPolicies", &self.split_policies),
            ("defaults", &self.defaults),
            ("editable", &self.editable),
        ];
        let given = sections.iter().filter(|(_, content)| !content.is_empty());
        let body =
            String::from_iter(given.map(|(tag, content)| format!("<{tag}>{content}</{tag}>")));
        let qml = format!(r#"<qgis version="3.34.0" styleCategories="Fields|Forms">{body}</qgis>"#);
        (!body.is_empty()).then_some(qml)
    }
}
