//! Every verb, flag and reply shape, as static data generated from the `.proto` files.

use crate::pb;

pub use generated::{RETIRED, VERBS};

#[allow(dead_code)]
mod generated {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/tables.rs"));
}

/// One `rove api` verb. The switches are explained in `options.proto`.
#[derive(Debug)]
pub struct Verb {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// The gRPC path.
    pub path: &'static str,
    pub summary: &'static str,
    pub details: &'static str,
    pub group: pb::Group,
    pub routing: pb::Routing,
    pub covers: pb::Coverage,
    pub follows_files: bool,
    pub default_task: pb::DefaultTask,
    pub mutates: bool,
    pub offline: bool,
    pub identifies: bool,
    pub slow: bool,
    pub destructive: bool,
    pub for_person: bool,
    pub plugin: Option<&'static str>,
    /// The tag of the field.
    pub stdin: Option<u32>,
    pub streams: bool,
    pub class: pb::InboundClass,
    pub flags: &'static [Flag],
    /// The tags and names of request fields that only a hub sets.
    pub internal: &'static [(u32, &'static str)],
    /// The tags of request fields that are marked `(secret)`.
    pub secrets: &'static [u32],
    pub reply: &'static Shape,
}

impl Verb {
    /// Finds a verb by its name or an alias.
    pub fn named(name: &str) -> Option<&'static Verb> {
        VERBS.iter().copied().find(|verb| verb.name == name || verb.aliases.contains(&name))
    }

    /// The tag and name of each field of the request, flag or not.
    pub fn fields(&self) -> impl Iterator<Item = (u32, &'static str)> {
        self.flags.iter().map(|flag| (flag.tag, flag.name)).chain(self.internal.iter().copied())
    }

    pub fn is_cli_only(&self) -> bool {
        self.streams || self.stdin.is_some()
    }

    pub fn flag(&self, name: &str) -> Option<&'static Flag> {
        self.flags.iter().find(|flag| flag.name == name)
    }
}

#[derive(Debug)]
pub struct Flag {
    pub tag: u32,
    pub name: &'static str,
    pub value: FlagValue,
    pub arity: Arity,
    pub required: bool,
    pub placeholder: Option<&'static str>,
    pub default: Option<&'static str>,
    pub file_flag: Option<&'static str>,
    /// The flag names a file, whose text is the value.
    pub from_file: bool,
    /// The flag's value leads to the task that the call is about.
    pub handle: bool,
    /// An empty value means something.
    pub clears: bool,
    pub projects: Option<&'static str>,
    pub absent_keys: &'static str,
    pub help: &'static str,
}

impl Flag {
    /// As a usage line shows it, such as `--repo PATH`.
    pub fn usage(&self) -> String {
        let value = match (self.placeholder, self.value, self.arity) {
            (Some(placeholder), ..) => placeholder,
            (None, FlagValue::Bool, _) => return format!("--{}", self.name),
            (None, _, Arity::CommaList) => "A,B",
            (None, ..) => "VALUE",
        };
        format!("--{} {value}", self.name)
    }

    /// Its help, with its values and its default.
    pub fn description(&self) -> String {
        let mut text = self.help.to_owned();
        if let FlagValue::Choice(choices) = self.value {
            text += &format!(" Values: {}.", choices.iter().map(|choice| choice.name).collect::<Vec<_>>().join(", "));
        }
        text + &self.default.map(|default| format!(" Default: {default}.")).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy)]
pub enum FlagValue {
    Text,
    Url,
    Tab,
    Bool,
    Positive,
    /// A whole number that may be 0.
    Natural,
    Choice(&'static [Choice]),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    /// Given twice, the last value holds.
    Single,
    /// Each use adds a value.
    Repeatable,
    CommaList,
}

/// One value of an enum.
#[derive(Debug)]
pub struct Choice {
    pub number: i32,
    pub name: &'static str,
    pub usage: bool,
    pub help: &'static str,
}

/// How a message prints as JSON.
#[derive(Debug)]
pub struct Shape {
    pub name: &'static str,
    pub help: &'static str,
    pub unwrap: bool,
    pub fields: &'static [Field],
}

#[derive(Debug)]
pub struct Field {
    pub tag: u32,
    pub key: &'static str,
    pub kind: Kind,
    pub presence: Presence,
    pub partial: bool,
    pub order: Option<&'static str>,
    pub total: bool,
    pub help: &'static str,
}

impl Shape {
    pub fn field(&self, key: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.key == key)
    }
}

impl Field {
    pub fn is_list(&self) -> bool {
        matches!(self.presence, Presence::List | Presence::NonEmptyList)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Text,
    RawJson,
    Bool,
    Signed,
    Unsigned,
    Real,
    Choice(&'static [Choice]),
    Object(&'static Shape),
    Flattened(&'static Shape),
}

/// What a field prints when the message does not set it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// Its zero value.
    Always,
    /// Nothing.
    Optional,
    /// `null`.
    Nullable,
    /// `[]`.
    List,
    /// Nothing.
    NonEmptyList,
}

/// The request of a verb.
pub trait Call: prost::Message + Default + 'static {
    type Reply: prost::Message + Default + 'static;
    fn verb() -> &'static Verb;
}

/// A message that can print as JSON.
pub trait Shaped: prost::Message {
    fn shape() -> &'static Shape;
}

/// An enum whose values have names in flags and JSON.
pub trait Named: Copy + Into<i32> {
    fn choices() -> &'static [Choice];

    fn choice(self) -> Option<&'static Choice> {
        Self::choices().iter().find(|choice| choice.number == self.into())
    }

    fn name(self) -> &'static str {
        self.choice().map_or("unspecified", |choice| choice.name)
    }
}

impl pb::InboundClass {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::choices().iter().filter_map(|choice| Self::try_from(choice.number).ok())
    }
}
