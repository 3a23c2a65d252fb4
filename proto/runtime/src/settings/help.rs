//! The table of settings in words, for `rove config describe` and `docs/settings.md`.

use super::keys;
use super::kind::Kind;
use super::setting::{Members, Row, Scope};
use super::table::ROWS;
use crate::basics::*;

/// Describes one key, or all of them.
pub fn describe(key: Option<&str>) -> Result<String> {
    let Some(key) = key else {
        return Ok(ROWS.iter().map(|row| paragraph(row)).collect::<Vec<_>>().join("\n\n"));
    };
    let as_listed = ROWS.iter().copied().find(|row| row.key == key);
    let row = as_listed.or_else(|| keys::find(key).map(|(_, row)| row));
    row.map(paragraph).ok_or_else(|| {
        Error::new(Code::BadFlag, format!("this build has no setting {key}")).next(["config", "describe"])
    })
}

fn paragraph(row: &Row) -> String {
    let read_on = match row.scope {
        Scope::Hub => "the machine that you call from",
        Scope::Task => "the machine that does the work",
        Scope::Both => "the machine that you call from, and the one that does the work",
    };
    let default = default(row).unwrap_or_else(|| "not set".to_owned());
    let help = help(row).replace('`', "");
    format!("{}\n  {help}\n  Takes: {}\n  Default: {default}\n  Read on: {read_on}", row.key, row.kind)
}

fn default(row: &Row) -> Option<String> {
    match serde_json::from_str(row.default).ok()? {
        Value::Null => None,
        Value::String(text) => Some(text),
        value => Some(value.to_string()),
    }
}

fn help(row: &Row) -> String {
    let mut help = row.help.trim().to_owned();
    if let (Some(placeholder), Members::Listed(names)) = (row.placeholder(), row.members) {
        help += &format!(" `{placeholder}` is `{}`.", names.join("` or `"));
    }
    help
}

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from proto/runtime/src/settings/table.rs. To refresh it: UPDATE_DOCS=1 cargo test --workspace --test settings -->

To change how Rove behaves on a machine, set a key there. It applies from the next call.

```sh
rove config set engine.maxLiveSessions 4
rove config describe engine.maxLiveSessions    # also: get, unset, list
```

The settings are one flat JSON object in `~/.config/rove/state.json`. If that file does not parse, the error names the
line, and Rove leaves the file as it is. `config set` refuses a value of the wrong type and a key in the wrong case. If
you type one into the file, `rove doctor`, `rove config` and the `warnings` of `add` name it, and a call that needs the
value fails with `BAD_SETTINGS`. A key marked † keeps its default instead. `rove doctor` also lists unknown keys.

\"Read on\" says whose file counts: that of the *caller*, which is the machine that you call from, or that of the *worker*,
which has the task or does the work.
";

/// The text of `docs/settings.md`.
pub fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for section in ROWS.chunk_by(|one, other| one.section == other.section) {
        page += &format!("\n## {}\n\n|Key|Type|Default|Read on|Meaning|\n|---|---|---|---|---|\n", section[0].section);
        for row in section {
            let kind = match row.kind {
                Kind::OneOf(names) if names.split('|').count() < 4 => format!("`{}`", names.replace('|', "`, `")),
                kind => kind.name().to_owned(),
            };
            let default = default(row).map(|text| format!("`{text}`")).unwrap_or_default();
            let mark = if row.is_read_unattended { "†" } else { "" };
            let read_on = match row.scope {
                Scope::Hub => "caller",
                Scope::Task => "worker",
                Scope::Both => "both",
            };
            page += &format!("|`{}`{mark}|{kind}|{default}|{read_on}|{}|\n", row.key, help(row));
        }
    }
    page
}
