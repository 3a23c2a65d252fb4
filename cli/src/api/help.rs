use rove_proto::BuiltIns;
use rove_proto::pb::Group;
use rove_proto::schema::{GLOBAL_FLAGS, file_flag_help};
use rove_proto::table::{Named, Verb};

use crate::support::output::columns;

pub(super) fn overview(installed: &BuiltIns) -> String {
    let mut rows = Vec::new();
    for group in Group::choices() {
        let mut members = installed.verbs().filter(|verb| verb.group.name() == group.name).peekable();
        if members.peek().is_some() {
            rows.extend([Default::default(), [format!("{}:", group.name), String::new()]]);
        }
        rows.extend(members.map(|verb| [format!("  {}", verb.name), verb.summary.to_owned()]));
    }
    let about = "Each verb prints one JSON object. `rove api VERB --help` has its flags.";
    format!("Usage: rove api VERB [FLAGS]\n\n{about}\n{}\n\n{}", columns(&rows), global_flags())
}

pub(super) fn verb(verb: &Verb) -> String {
    let mut rows = Vec::new();
    for flag in verb.flags {
        rows.push([format!("  {}", flag.usage()), flag.description()]);
        rows.extend(flag.file_flag.map(|name| [format!("  --{name} PATH"), file_flag_help(flag)]));
    }
    let required: String =
        verb.flags.iter().filter(|flag| flag.required).map(|flag| format!(" {}", flag.usage())).collect();
    let sections = [
        format!("Usage: rove api {}{required} [FLAGS]", verb.name),
        verb.summary.to_owned(),
        verb.details.to_owned(),
        verb.aliases.iter().map(|alias| format!("Also called {alias}.")).collect(),
        if rows.is_empty() { String::new() } else { format!("Flags:\n{}", columns(&rows)) },
        global_flags(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn global_flags() -> String {
    let rows = GLOBAL_FLAGS
        .map(|flag| [format!("  --{} {}", flag.name, flag.placeholder.unwrap_or_default()), flag.help.to_owned()]);
    format!("With every verb:\n{}", columns(&rows))
}
