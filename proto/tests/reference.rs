//! Writes `docs/api.md` from the verb table, and fails when the committed page is out of date.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use rove_proto::pb::{self, Code, Group};
use rove_proto::schema::{GLOBAL_FLAGS, file_flag_help};
use rove_proto::table::{Field, Kind, Named, Presence, RETIRED, Shape, Shaped, VERBS, Verb};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/api.md");

const INTRODUCTION: &str = "\
# API reference

<!-- Generated from proto/rove/v1. To refresh it: UPDATE_DOCS=1 cargo test -p rove-proto -->

`rove api VERB --flag value` prints one JSON object on stdout. A failure prints `{\"error\": ...}`, an
[Error](#error), on stderr.

| Exit code | Meaning |
|---|---|
| 0 | Done. |
| 1 | Refused, or failed. |
| 2 | A mistake in the command, or no daemon. |
| 3 | Part of a round failed. The round is on stdout. |

A value follows its flag or an `=`, and has to use `=` if it begins with `--`. A switch may take `true`, `false`, `yes`,
`no`, `1` or `0`. An empty value counts as not given, and of two values the last holds. In results, a key marked `?`
may be absent, and `null` means that Rove could not look.

Every verb takes these:

| Flag | |
|---|---|
";

#[derive(Default)]
struct Page {
    text: String,
    /// The object types that results have mentioned.
    types: BTreeMap<&'static str, &'static Shape>,
}

impl Page {
    fn write(&mut self) -> fmt::Result {
        self.text += INTRODUCTION;
        for flag in GLOBAL_FLAGS {
            let value = flag.placeholder.map(|value| format!(" {value}")).unwrap_or_default();
            writeln!(self.text, "| `--{}{value}` | {} |", flag.name, flag.help)?;
        }
        for group in Group::choices() {
            writeln!(self.text, "\n## {}", group.name)?;
            VERBS.iter().filter(|verb| verb.group.name() == group.name).try_for_each(|verb| self.verb(verb))?;
        }
        writeln!(self.text, "\n## Removed verbs\n\n| Verb | Successor |\n|---|---|")?;
        RETIRED.iter().try_for_each(|(verb, successor)| writeln!(self.text, "| `{verb}` | `{successor}` |"))?;

        writeln!(self.text, "\n## Types")?;
        self.types.insert("Error", pb::Error::shape());
        let mut written = Vec::new();
        while let Some(shape) = self.types.values().copied().find(|shape| !written.contains(&shape.name)) {
            written.push(shape.name);
            writeln!(self.text, "\n### {}", shape.name)?;
            self.paragraph(shape.help)?;
            self.object(shape)?;
        }

        writeln!(self.text, "\n## Codes\n\n| Code | Exit | |\n|---|---|---|")?;
        Code::choices().iter().try_for_each(|code| {
            let is_in_round =
                [Code::PartialFanout, Code::CreateFailed, Code::DeliverFailed].map(i32::from).contains(&code.number);
            let exit = if is_in_round { 3 } else { 1 + u8::from(code.usage) };
            writeln!(self.text, "| `{}` | {exit} | {} |", code.name, code.help)
        })
    }

    fn paragraph(&mut self, text: &str) -> fmt::Result {
        text.lines().try_for_each(|line| writeln!(self.text, "\n{line}"))
    }

    fn verb(&mut self, verb: &Verb) -> fmt::Result {
        writeln!(self.text, "\n### {}", verb.name)?;
        let aliases: String = verb.aliases.iter().map(|alias| format!(" Also called `{alias}`.")).collect();
        let offline = if verb.offline { " Starts no daemon." } else { "" };
        self.paragraph(&format!("{}{aliases}{offline} gRPC: `{}`.\n{}", verb.summary, &verb.path[1..], verb.details))?;
        if !verb.flags.is_empty() {
            writeln!(self.text, "\n| Flag | |\n|---|---|")?;
        }
        for flag in verb.flags {
            let required = if flag.required { "Required. " } else { "" };
            writeln!(self.text, "| `{}` | {required}{} |", flag.usage(), flag.description())?;
            flag.file_flag
                .iter()
                .try_for_each(|name| writeln!(self.text, "| `--{name} PATH` | {} |", file_flag_help(flag)))?;
        }
        if verb.reply.unwrap { Ok(()) } else { self.object(verb.reply) }
    }

    fn object(&mut self, shape: &Shape) -> fmt::Result {
        writeln!(self.text, "\n| Key | Type | |\n|---|---|---|")?;
        for field in shape.fields {
            let key = match (field.kind, field.presence) {
                (Kind::Flattened(_), Presence::Always) => "all keys of".to_owned(),
                (Kind::Flattened(_), _) => "where it applies, all keys of".to_owned(),
                (_, Presence::Optional | Presence::NonEmptyList) => format!("`{}`?", field.key),
                _ => format!("`{}`", field.key),
            };
            let kind = self.type_of(field);
            writeln!(self.text, "| {key} | {kind} | {} |", field.help)?;
        }
        Ok(())
    }

    fn type_of(&mut self, field: &Field) -> String {
        let item = match field.kind {
            Kind::Text => "string".to_owned(),
            Kind::RawJson => "any JSON".to_owned(),
            Kind::Bool => "boolean".to_owned(),
            Kind::Signed | Kind::Unsigned | Kind::Real => "number".to_owned(),
            Kind::Choice(choices) if choices.len() == Code::choices().len() => "[code](#codes)".to_owned(),
            Kind::Choice(choices) => {
                choices.iter().map(|choice| format!("`{}`", choice.name)).collect::<Vec<_>>().join(", ")
            }
            Kind::Object(shape) if shape.unwrap => self.type_of(&shape.fields[0]),
            Kind::Object(shape) | Kind::Flattened(shape) => {
                self.types.insert(shape.name, shape);
                // A heading that repeats a verb's or a group's gets a number after its anchor.
                let anchor = shape.name.to_lowercase();
                let headings =
                    VERBS.iter().map(|verb| verb.name).chain(Group::choices().iter().map(|group| group.name));
                match headings.filter(|heading| *heading == anchor).count() {
                    0 => format!("[{}](#{anchor})", shape.name),
                    earlier => format!("[{}](#{anchor}-{earlier})", shape.name),
                }
            }
        };
        match field.presence {
            Presence::List | Presence::NonEmptyList => format!("list of {item}"),
            Presence::Nullable => format!("{item} or null"),
            Presence::Always | Presence::Optional => item,
        }
    }
}

#[test]
fn the_api_reference_is_fresh() {
    let mut page = Page::default();
    page.write().unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page.text).unwrap();
    }
    let committed = std::fs::read_to_string(PAGE).unwrap_or_default();
    assert!(committed == page.text, "docs/api.md is stale; run: UPDATE_DOCS=1 cargo test -p rove-proto");
}
