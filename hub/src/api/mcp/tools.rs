//! Describes a verb as an MCP tool and reads its arguments. Names have `_` in place of `-`.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rove_proto::pb::Group;
use rove_proto::table::{Arity, Flag, FlagValue, Verb};

use super::ToolSet;
use crate::api::prelude::*;

/// The one input that is no flat value. As a flag it is JSON text.
const MESSAGES: &str = "messages";
const KEY_HELP: &str = "Up to 200 ASCII characters. A repeat of the call with the same key makes no second change.";
const MEMBERS_REPO_HELP: &str = "`OWNER/NAME` on GitHub, and never a path. The child gets only what has been pushed.";
const MACHINE_HELP: &str = "The alias of the machine to run on, or `auto`.";

pub(super) fn name(word: &str) -> String {
    word.replace('-', "_")
}

/// The tool's inputs. Flags that read a file on the server are left out.
fn properties(verb: &Verb, tool_set: ToolSet) -> JsonObject {
    let mut all: JsonObject = verb.flags.iter().map(|flag| (name(flag.name), property(flag))).collect();
    let text = |help| json!({"type": "string", "description": help});
    if let Some(repo) = all.get_mut("repo").filter(|_| tool_set == ToolSet::ForMembers) {
        *repo = text(MEMBERS_REPO_HELP);
    }
    if verb.mutates {
        all.insert("idempotency_key".into(), text(KEY_HELP));
    }
    let has_choice = verb.group != Group::Delegate || ["task-start", "sandbox-instances-list"].contains(&verb.name);
    if has_choice && tool_set != ToolSet::ForMembers {
        all.entry("machine").or_insert(text(MACHINE_HELP));
    }
    all
}

fn property(flag: &Flag) -> Value {
    let one = match flag.value {
        _ if flag.name == MESSAGES => {
            let properties =
                json!({"role": {"type": "string", "enum": ["user", "assistant"]}, "content": {"type": "string"}});
            json!({"type": "array", "items": {"type": "object", "properties": properties, "required": ["role", "content"]}})
        }
        FlagValue::Text | FlagValue::Url | FlagValue::Tab => json!({"type": "string"}),
        FlagValue::Bool => json!({"type": "boolean"}),
        FlagValue::Positive => json!({"type": "integer", "minimum": 1}),
        FlagValue::Natural => json!({"type": "integer", "minimum": 0}),
        FlagValue::Choice(choices) => {
            json!({"type": "string", "enum": Vec::from_iter(choices.iter().map(|it| it.name))})
        }
    };
    let mut property = if flag.arity == Arity::Single { one } else { json!({"type": "array", "items": one}) };
    property["description"] = flag.description().into();
    property
}

pub(super) fn describe(verb: &'static Verb, tool_set: ToolSet) -> Tool {
    let required: Vec<_> = verb.flags.iter().filter(|flag| flag.required).map(|flag| name(flag.name)).collect();
    let schema = json!({"type": "object", "properties": properties(verb, tool_set), "required": required, "additionalProperties": false});
    let description = format!("{}\n{}", verb.summary, verb.details).trim_end().to_owned();
    let annotations = ToolAnnotations::new().read_only(!verb.mutates).destructive(verb.destructive);
    Tool::new(name(verb.name), description, schema.as_object().cloned().unwrap_or_default())
        .with_annotations(annotations)
}

pub(super) async fn read(verb: &'static Verb, tool_set: ToolSet, mut arguments: JsonObject) -> Result<Invocation> {
    if let Some(list) = arguments.get_mut(MESSAGES).filter(|it| it.is_array()) {
        *list = list.to_string().into();
    }
    let known = properties(verb, tool_set);
    if let Some(unknown) = arguments.keys().find(|key| !known.contains_key(*key)) {
        let inputs = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
        return Err(Error::new(Code::BadFlag, format!("there is no input {unknown:?}; the inputs are: {inputs}")));
    }
    Invocation::of_params(verb, arguments.into_iter().map(|(key, value)| (key.replace('_', "-"), value)).collect())
        .await
}
