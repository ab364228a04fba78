//! The next step after an error, as data that each front end puts into its own words.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::quoting::Suggestion;

/// The front end that a hint is worded for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wording {
    /// Flags and commands: `--accept-loss`, `strata version list`.
    CommandLine,
    /// Keywords and methods: `accept_loss=True`, `db.versions()`.
    Python,
    /// Parameters and plain words: `accept_loss=true`, the list of versions.
    Http,
}

/// What to do next: a sentence in which options and commands are data.
///
/// Any text converts into a hint that names neither. [`hint!`](crate::hint!) makes the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Hint(Vec<Phrase>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum Phrase {
    Text(String),
    Option(OptionValue),
    Command(Command),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct OptionValue {
    /// The name, in snake_case.
    option: String,
    /// `true` for a switch, and null if the user has to choose the value.
    value: Json,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Command {
    /// The verb as the command line spells it, such as `version list`.
    command: String,
    operands: Vec<String>,
    options: Vec<OptionValue>,
}

/// Makes a [`Hint`] of a sequence of texts, options and commands.
///
/// | Piece | Stands for |
/// |---|---|
/// | `"text {variable}"` | Text, as `format!` makes it |
/// | `{layer}` | An option whose value the user chooses |
/// | `{force = true}`, `{favor = "edit"}` | An option with its value |
/// | `{strata format add(name) {version = "v"}}` | A command, with any operands and options |
/// | `{..other}` | Another hint, or anything that converts into one |
///
/// ```
/// use geostrata_model::{Wording, hint};
///
/// let hint = hint!("add " {accept_loss = true} ", or see " {strata conflicts("v")});
/// assert_eq!(hint.worded(Wording::CommandLine), "add --accept-loss, or see `strata conflicts v`");
/// assert_eq!(hint.worded(Wording::Python), r#"add accept_loss=True, or see `db.conflicts("v")`"#);
/// ```
#[macro_export]
macro_rules! hint {
    (@piece $text:literal) => { format!($text) };
    (@piece {..$other:expr}) => { $other };
    (@piece {strata $($verb:ident)+ $(($operand:expr))* $({$($option:tt)+})*}) => {
        $crate::Hint::command(
            &[$(stringify!($verb)),+].join(" "),
            &[$(&$operand),*],
            $crate::hint!($({$($option)+})*),
        )
    };
    (@piece {$name:ident}) => { $crate::Hint::option(stringify!($name), ()) };
    (@piece {$name:ident = $value:expr}) => { $crate::Hint::option(stringify!($name), $value) };
    ($($piece:tt)*) => { $crate::Hint::default()$(.then($crate::hint!(@piece $piece)))* };
}

impl Hint {
    /// Names an option in snake_case. Its value is `true` for a switch, and `()` if it is open.
    pub fn option(name: &str, value: impl Into<Json>) -> Self {
        Self(vec![Phrase::Option(OptionValue { option: name.to_owned(), value: value.into() })])
    }

    /// Names a command to run, with its operands and the options that `options` names.
    pub fn command(verb: &str, operands: &[&str], options: Self) -> Self {
        Self(vec![Phrase::Command(Command {
            command: verb.to_owned(),
            operands: operands.iter().map(|&operand| operand.to_owned()).collect(),
            options: options.own_options().cloned().collect(),
        })])
    }

    /// Continues the sentence.
    pub fn then(mut self, rest: impl Into<Self>) -> Self {
        self.0.extend(rest.into().0);
        self
    }

    /// The sentence as a front end shows it.
    pub fn worded(&self, wording: Wording) -> String {
        let words = self.0.iter().map(|phrase| match phrase {
            Phrase::Text(text) => text.clone(),
            Phrase::Option(option) => option.worded(wording),
            Phrase::Command(command) => command.worded(wording),
        });
        words.collect()
    }

    /// The options that it names for the operation that failed, each with the value it suggests.
    ///
    /// Names are in snake_case, and a switch has the value `true`. An option comes once for each
    /// of its suggested values.
    pub fn options(&self) -> Vec<(String, Option<String>)> {
        self.own_options().map(|option| (option.option.clone(), option.text())).collect()
    }

    /// The sentence, if it names no option or command and so is the same in every front end.
    pub fn as_plain(&self) -> Option<String> {
        let texts = self.0.iter().map(|phrase| match phrase {
            Phrase::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    fn own_options(&self) -> impl Iterator<Item = &OptionValue> {
        self.0.iter().filter_map(|phrase| match phrase {
            Phrase::Option(option) => Some(option),
            _ => None,
        })
    }
}

impl From<String> for Hint {
    fn from(text: String) -> Self {
        Self(vec![Phrase::Text(text)])
    }
}

impl From<&str> for Hint {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Hint {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl OptionValue {
    fn flag(&self) -> String {
        format!("--{}", self.option.replace('_', "-"))
    }

    /// The value as it is typed on a command line or in a URL.
    fn text(&self) -> Option<String> {
        let bare = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match &self.value {
            Json::Null => None,
            Json::Array(items) => Some(Vec::from_iter(items.iter().map(bare)).join(",")),
            value => Some(bare(value)),
        }
    }

    fn worded(&self, wording: Wording) -> String {
        let name = &self.option;
        let text = self.text().unwrap_or_default();
        match (wording, &self.value) {
            (Wording::CommandLine, Json::Null | Json::Bool(true)) => self.flag(),
            (Wording::CommandLine, _) => format!("{} {text}", self.flag()),
            (Wording::Http, _) | (Wording::Python, Json::Null) => format!("{name}={text}"),
            (Wording::Python, Json::Bool(true)) => format!("{name}=True"),
            (Wording::Python, Json::Bool(false)) => format!("{name}=False"),
            // Python reads JSON's texts, numbers and lists as its own.
            (Wording::Python, value) => format!("{name}={value}"),
        }
    }
}

/// The commands that hints name, each with its Python method and its plain words.
///
/// Python gets the plain words too for a command that has no method.
const COMMANDS: &[(&str, Option<&str>, &str)] = &[
    ("apply", Some("db.apply"), "the apply operation"),
    ("batch list", Some("db.batches"), "the list of batches"),
    ("batch revert", Some("db.revert_batch"), "reverting the batch"),
    ("check", Some("db.check"), "a check of the database"),
    ("checkin", Some("db.checkin"), "a checkin"),
    ("checkout", Some("db.checkout"), "a checkout"),
    ("conflicts", Some("db.conflicts"), "the version's page of conflicts"),
    ("export", Some("db.export"), "an export"),
    ("format add", Some("db.add_format"), "adding the format"),
    ("format list", Some("db.formats"), "the list of formats"),
    ("import", Some("db.import_"), "an import"),
    ("init", Some("geostrata.create"), "the command line"),
    ("load", Some("db.load"), "a load"),
    ("log", Some("db.log"), "the log"),
    ("login", None, "logging in with the command line"),
    ("marker list", Some("db.markers"), "the list of markers"),
    ("pin list", Some("db.pins"), "the list of pins"),
    ("post", Some("db.post"), "a post"),
    ("publish", Some("db.publish"), "the publish operation"),
    ("restore", Some("db.restore"), "a restore"),
    ("rule accept", Some("db.accept_violations"), "an exception"),
    ("rule drop", Some("db.drop_rule"), "the operation that drops it"),
    ("rule list", Some("db.rules"), "the list of rules"),
    ("table", Some("db.create_table"), "a table operation"),
    ("table alter", Some("db.alter_table"), "an alteration of the table"),
    ("table list", Some("db.tables"), "the list of tables"),
    ("table show", Some("db.table"), "the table's definition"),
    ("user list", Some("db.users"), "the list of accounts"),
    ("user rotate", Some("db.rotate_user"), "rotating the account's secret"),
    ("validate", Some("db.validate"), "a validation"),
    ("version list", Some("db.versions"), "the list of versions"),
];

impl Command {
    fn worded(&self, wording: Wording) -> String {
        let known = COMMANDS.iter().find(|(verb, ..)| *verb == self.command);
        match (wording, known) {
            (Wording::CommandLine, _) => self.for_shell().to_string(),
            (Wording::Python, Some((_, Some(method), _))) => self.as_call(method),
            (_, Some((.., words))) => self.in_words(words, wording),
            (_, None) => self.in_words(&format!("the {} operation", self.command), wording),
        }
    }

    fn for_shell(&self) -> Suggestion {
        let mut command = Suggestion::of(&self.command);
        for operand in &self.operands {
            command = command.operand(operand);
        }
        for option in &self.options {
            command = match option.value {
                Json::Null | Json::Bool(true) => command.words(&option.flag()),
                _ => command.option(&option.flag(), option.text().as_deref()),
            };
        }
        command
    }

    fn as_call(&self, method: &str) -> String {
        let operands = self.operands.iter().map(|text| Json::from(text.as_str()).to_string());
        let keywords = self.options.iter().map(|option| match option.value {
            Json::Null => format!("{}=...", option.option),
            _ => option.worded(Wording::Python),
        });
        format!("`{method}({})`", Vec::from_iter(operands.chain(keywords)).join(", "))
    }

    fn in_words(&self, words: &str, wording: Wording) -> String {
        let options = Vec::from_iter(self.options.iter().map(|option| option.worded(wording)));
        let with = if options.is_empty() { "" } else { " with " };
        format!("{words}{with}{}", options.join(" and "))
    }
}
