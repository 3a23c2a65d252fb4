//! The `schema` verb: the verb table as JSON.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::table::{Arity, Flag, FlagValue, Named, RETIRED, VERBS, Verb};
use crate::{API_VERSION, BuiltIns, Code, Error, Result, VERSION, pb};

/// A flag that every verb takes. One without a placeholder is a switch.
pub struct GlobalFlag {
    pub name: &'static str,
    pub placeholder: Option<&'static str>,
    pub help: &'static str,
}

pub const GLOBAL_FLAGS: [GlobalFlag; 5] = [
    GlobalFlag { name: "pretty", placeholder: None, help: "Indent the JSON." },
    GlobalFlag { name: "help", placeholder: None, help: "Show the verb's usage." },
    GlobalFlag {
        name: "envelope",
        placeholder: None,
        help: "Wrap the result or the error in {apiVersion, ok, ...}, on stdout.",
    },
    GlobalFlag {
        name: "machine",
        placeholder: Some("ALIAS"),
        help: "Run the verb on this machine of the fleet; `local` is the one you are on.",
    },
    GlobalFlag {
        name: "idempotency-key",
        placeholder: Some("KEY"),
        help: "Make a change once, however often it is called with this key within 7 days.",
    },
];

/// The help of a flag's `file_flag`.
pub fn file_flag_help(flag: &Flag) -> String {
    format!("Read `--{}` from this file, or from stdin for `-`.", flag.name)
}

/// Finds a verb, or explains why there is none.
pub fn find_verb(name: &str) -> Result<&'static Verb> {
    if let Some((_, successor)) = RETIRED.iter().find(|(retired, _)| *retired == name) {
        return Err(Error::usage(Code::UnknownVerb, successor, format!("the verb {name} was removed"))
            .hint(format!("Its job belongs to {successor}.")));
    }
    Verb::named(name).ok_or_else(|| {
        Error::new(Code::BadVerb, format!("there is no verb {name:?}"))
            .hint("The schema lists every verb of this build.")
            .next(["api", "schema"])
    })
}

pub fn answer(request: &pb::SchemaRequest, installed: &BuiltIns) -> Result<pb::SchemaReply> {
    let json = match (&request.verb, &request.group, request.all) {
        (None, None, false) => index(installed)?,
        (Some(name), None, false) => describe(installed.admit(find_verb(name)?)?).to_string(),
        (None, Some(name), false) => group(name, installed)?.to_string(),
        (None, None, true) => everything(installed).to_string(),
        _ => return Err(Error::usage(Code::BadFlag, "schema", "give only one of --verb, --group and --all")),
    };
    Ok(pb::SchemaReply { json })
}

/// Agents ask for this most, so it is written out with no tree of values in between.
fn index(installed: &BuiltIns) -> Result<String> {
    #[derive(Serialize)]
    struct Entry {
        name: &'static str,
        group: &'static str,
        summary: &'static str,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Index {
        api_version: u32,
        rove_version: &'static str,
        hint: &'static str,
        groups: Map<String, Value>,
        verbs: Vec<Entry>,
        global_flags: Value,
        aliases: Map<String, Value>,
    }
    let entry = |verb: &Verb| Entry { name: verb.name, group: verb.group.name(), summary: verb.summary };
    let index = Index {
        api_version: API_VERSION,
        rove_version: VERSION,
        hint: "For a verb's flags, run: rove api schema --verb NAME",
        groups: groups(installed),
        verbs: installed.verbs().map(entry).collect(),
        global_flags: global_flags(),
        aliases: aliases(),
    };
    serde_json::to_string(&index).map_err(Error::internal)
}

fn everything(installed: &BuiltIns) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "roveVersion": VERSION,
        "output": {
            "success": "One JSON object on stdout, and exit 0; exit 3 when a round or another batch failed for any of its members.",
            "error": "{error: {message, code, ...}} on stderr, and exit 1; exit 2 for a mistake in the command.",
            "pretty": "--pretty indents the JSON.",
            "envelope": "--envelope prints {apiVersion, ok, result} or {apiVersion, ok, error} on stdout.",
        },
        "transports": {
            "cli": "rove api VERB --flag value",
            "daemon": "The request api.invoke {verb, params}, as a JSON line to the socketPath of `rove daemon status`.",
            "bridge": "The op api.invoke {verb, params}, on the WebSocket of `rove --web`.",
            "grpc": "With reflection, at the hubSocketPath of `rove daemon status`.",
        },
        "globalFlags": global_flags(),
        "aliases": aliases(),
        "groups": groups(installed),
        "verbs": installed.verbs().map(describe).collect::<Value>(),
    })
}

fn members(group: &str) -> impl Iterator<Item = &'static Verb> {
    VERBS.iter().copied().filter(move |verb| verb.group.name() == group)
}

fn group(name: &str, installed: &BuiltIns) -> Result<Value> {
    members(name).try_for_each(|verb| installed.admit(verb).map(drop))?;
    let verbs: Vec<_> = members(name).map(|verb| json!({"name": verb.name, "summary": verb.summary})).collect();
    if verbs.is_empty() {
        return Err(Error::new(Code::BadVerb, format!("there is no group {name:?}")).next(["api", "schema"]));
    }
    Ok(json!({"group": name, "verbs": verbs}))
}

fn groups(installed: &BuiltIns) -> Map<String, Value> {
    let names = pb::Group::choices().iter().map(|group| group.name);
    let offered = names.filter(|group| members(group).all(|verb| installed.offers(verb)));
    offered.map(|group| (group.to_owned(), members(group).map(|verb| verb.name).collect())).collect()
}

fn aliases() -> Map<String, Value> {
    VERBS.iter().flat_map(|verb| verb.aliases.iter().map(|alias| (alias.to_string(), verb.name.into()))).collect()
}

fn global_flags() -> Value {
    let describe = |flag: &GlobalFlag| match flag.placeholder {
        Some(placeholder) => {
            json!({"name": flag.name, "type": "string", "placeholder": placeholder, "description": flag.help})
        }
        None => json!({"name": flag.name, "type": "bool", "description": flag.help}),
    };
    GLOBAL_FLAGS.iter().map(describe).collect()
}

fn describe(verb: &Verb) -> Value {
    let mut flags = Vec::new();
    for flag in verb.flags {
        flags.push(describe_flag(flag));
        flags.extend(flag.file_flag.map(|name| {
            let description = file_flag_help(flag);
            json!({"name": name, "type": "string", "required": false, "placeholder": "PATH", "description": description})
        }));
    }
    json!({
        "name": verb.name,
        "group": verb.group.name(),
        "summary": verb.summary,
        "offline": verb.offline,
        "cliOnly": verb.is_cli_only(),
        "covers": verb.covers.choice().map(|choice| choice.name),
        "flags": flags,
    })
}

fn describe_flag(flag: &Flag) -> Value {
    let kind = match flag.value {
        _ if flag.arity == Arity::CommaList => "csv",
        FlagValue::Text | FlagValue::Url | FlagValue::Tab => "string",
        FlagValue::Bool => "bool",
        FlagValue::Positive => "int",
        FlagValue::Natural => "uint",
        FlagValue::Choice(_) => "enum",
    };
    // A flag that a file can stand in for is not itself required.
    let mut entry = json!({"name": flag.name, "type": kind, "required": flag.required && flag.file_flag.is_none()});
    if let FlagValue::Choice(choices) = flag.value {
        entry["values"] = choices.iter().map(|choice| choice.name).collect();
    }
    for (key, value) in [("default", flag.default), ("placeholder", flag.placeholder), ("description", Some(flag.help))]
    {
        if let Some(value) = value {
            entry[key] = value.into();
        }
    }
    entry
}
