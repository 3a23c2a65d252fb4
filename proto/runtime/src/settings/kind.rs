//! The kinds of value that a setting can take.

use std::fmt;

use serde_json::Value;

use super::zone;

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Text,
    Switch,
    Integer,
    /// A whole number from 0.
    Count,
    /// A whole number from 1.
    Positive,
    /// With the least and the most that it may be.
    Number(f64, f64),
    TextList,
    IdList,
    List,
    /// The choices, with `|` between them.
    OneOf(&'static str),
    Object,
    TimeZone,
    /// Text that passes a test, and the words for such text.
    Checked(fn(&str) -> bool, &'static str),
}

pub(super) const WORKTREE_ROOT: Kind = Kind::Checked(
    |path| matches!(path.split('/').next(), Some("" | "~" | "$project_dir")),
    "a path that begins with /, ~ or $project_dir",
);
pub(super) const CGROUP: Kind =
    Kind::Checked(|text| matches!(text, "auto" | "off") || text.starts_with('/'), "auto, off or an absolute path");

impl Kind {
    /// What the kind takes, if `value` is something else. Blocks.
    pub(super) fn wanted_instead_of(self, value: &Value) -> Option<String> {
        let is_list_of = |test: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(test));
        let fits = match self {
            Self::Text => value.is_string(),
            Self::Switch => value.is_boolean(),
            Self::Integer => value.is_i64(),
            Self::Count => value.is_u64(),
            Self::Positive => value.as_u64().is_some_and(|number| number > 0),
            Self::Number(least, most) => value.as_f64().is_some_and(|number| (least..=most).contains(&number)),
            Self::TextList => is_list_of(Value::is_string),
            Self::IdList => is_list_of(|id| id.as_i64().is_some_and(|id| id > 0)),
            Self::List => value.is_array(),
            Self::OneOf(names) => names.split('|').any(|name| value == name),
            Self::Object => value.is_object(),
            Self::Checked(test, _) => value.as_str().is_some_and(test),
            Self::TimeZone => {
                let text = value.as_str().unwrap_or_default();
                return (!zone::is_valid(text)).then(|| format!("{self}, such as {}", zone::like(text)));
            }
        };
        (!fits).then(|| self.to_string())
    }

    /// The type's name in a table.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Text | Self::OneOf(_) | Self::TimeZone | Self::Checked(..) => "text",
            Self::Switch => "switch",
            Self::Integer | Self::Count | Self::Positive => "integer",
            Self::Number(..) => "number",
            Self::TextList | Self::IdList | Self::List => "list",
            Self::Object => "object",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Text => "text",
            Self::Switch => "true or false",
            Self::Integer | Self::Count => "a whole number",
            Self::Positive => "a whole number above 0",
            Self::Number(least, f64::INFINITY) => return write!(formatter, "a number of {least} or more"),
            Self::Number(least, most) => return write!(formatter, "a number from {least} to {most}"),
            Self::TextList => r#"a list, such as ["a","b"]"#,
            Self::IdList => "a list of numbers, such as [1,2]",
            Self::List => "a JSON list",
            Self::OneOf(words) | Self::Checked(_, words) => words,
            Self::Object => "a JSON object",
            Self::TimeZone => "a time zone's name",
        })
    }
}
