//! The settings that Rove reads, and what each one takes.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::zone;

#[derive(Clone, Copy)]
enum Type {
    Text,
    Switch,
    Count,
    Positive,
    Amount,
    Fraction,
    IdList,
    List,
    OneOf(&'static str),
    TextList,
    Object,
    TimeZone,
}

/// The settings that Rove reads. `|` parts the choices between two dots, and a name that ends in a dot is followed by an id.
const KNOWN: &[(&str, Type)] = &[
    ("autoRouting.classifier|classifierCustomKeyEnv", Type::Text),
    ("autoRouting.classifierThreshold", Type::Fraction),
    ("autoRouting.classifierTimeoutMs", Type::Count),
    ("autoRouting.swift|standard|deep.engine|model|effort", Type::Text),
    ("budget.consultUsd", Type::Amount),
    ("budget.maxConcurrentTasks", Type::Count),
    ("budget.monthlyUsd", Type::Amount),
    ("budget.taskUsd", Type::Amount),
    ("budget.teamMonthlyUsd", Type::Amount),
    ("codex.allowGitWrites", Type::Switch),
    ("codex.allowRoveSocket", Type::Switch),
    ("consult.model", Type::Text),
    ("customEngineIds", Type::TextList),
    ("defaultVendor", Type::Text),
    ("delegation.archiveDir", Type::Text),
    ("delegation.draftFallback", Type::OneOf("fail|ready")),
    ("delegation.engine.anthropic|openai", Type::Text),
    ("delegation.keepFailed", Type::Count),
    ("delegation.model", Type::Text),
    ("delegation.models", Type::TextList),
    ("delegation.showCost", Type::Switch),
    ("delegation.verifyMinutes", Type::Positive),
    ("disabledEngineIds", Type::TextList),
    ("editor.customCommand", Type::Text),
    ("editor.kind", Type::Text),
    ("engine.maxLiveSessions", Type::Count),
    ("engine.preTrust", Type::Switch),
    ("engineCommand.", Type::Text),
    ("engineName.", Type::Text),
    ("engineProtocol.", Type::OneOf("claude|codex|copilot|gemini|kimi|opencode|pi|generic")),
    ("feedback.repo", Type::Text),
    ("github.pollSeconds", Type::Count),
    ("lastActiveVendor.", Type::Text),
    ("machineInbound", Type::Object),
    ("machines", Type::Object),
    ("models.local.baseUrl|keyEnv|keyFile", Type::Text),
    ("models.prices", Type::Object),
    ("plugins", Type::Object),
    ("repoConfigs", Type::Object),
    ("repoPrimary", Type::Object),
    ("routine.timeZone", Type::TimeZone),
    ("sandbox.allowHosts", Type::TextList),
    ("sandbox.allowPrivateHosts", Type::TextList),
    ("sandbox.anthropic|openai.baseUrl|keyEnv|keyFile", Type::Text),
    ("sandbox.cgroup", Type::Text),
    ("sandbox.defaultInstance", Type::Text),
    ("sandbox.diskGb", Type::Amount),
    ("sandbox.instances", Type::List),
    ("sandbox.readOnlyPaths", Type::TextList),
    ("savedRepos", Type::TextList),
    ("ssh.configFile", Type::Text),
    ("team.allowedTeam", Type::Text),
    ("team.allowedUserIds", Type::IdList),
    ("team.clientId", Type::Text),
    ("team.clientSecretFile", Type::Text),
    ("team.githubUrl", Type::Text),
    ("team.keyFile", Type::Text),
    ("team.publicUrl", Type::Text),
    ("team.tokenSeconds", Type::Positive),
    ("web.allowPrivateHosts", Type::TextList),
    ("web.blockThreshold", Type::Fraction),
    ("web.browser", Type::Text),
    ("web.cautionThreshold", Type::Fraction),
    ("web.keyEnv", Type::Text),
    ("web.keyFile", Type::Text),
    ("web.perDay|perTask.search|fetch|browse", Type::Count),
    ("web.safetyModel", Type::Text),
    ("web.search", Type::OneOf("searxng|brave")),
    ("web.searchUrl", Type::Text),
    ("worktree.basePath", Type::Text),
    ("worktree.checkpoints", Type::Switch),
    ("worktree.cloneIgnored", Type::Switch),
];

/// These are read where nobody is there to be refused, so a wrong value gives way to the default.
const READ_UNATTENDED: [&str; 4] =
    ["delegation.archiveDir", "github.pollSeconds", "worktree.checkpoints", "worktree.cloneIgnored"];

/// Each name of the table with its choices spelt out, by its [`skeleton`].
static NAMES: LazyLock<HashMap<String, (String, Type)>> = LazyLock::new(|| {
    let spell_out = |pattern: &str| {
        pattern.split('.').fold(vec![String::new()], |starts, choices| {
            let longer = starts.iter().flat_map(|start| choices.split('|').map(move |it| format!("{start}.{it}")));
            longer.collect()
        })
    };
    let names = KNOWN.iter().flat_map(|(pattern, kind)| spell_out(pattern).into_iter().map(move |name| (name, *kind)));
    names.map(|(name, kind)| (skeleton(&name[1..]), (name[1..].to_owned(), kind))).collect()
});

/// What is left of a name whatever its case and its punctuation.
fn skeleton(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The setting that `key` stands for, spelt as Rove reads it.
fn find(key: &str) -> Option<(String, Type)> {
    let whole = NAMES.get(&skeleton(key)).filter(|(name, _)| !name.ends_with('.')).cloned();
    whole.or_else(|| {
        let (start, id) = key.split_once('.')?;
        let (name, kind) = NAMES.get(&skeleton(start)).filter(|(name, _)| name.ends_with('.'))?;
        Some((format!("{name}{id}"), *kind))
    })
}

pub(super) fn is_read(key: &str) -> bool {
    find(key).is_some_and(|(name, _)| name == key)
}

pub(super) fn takes_text(key: &str) -> bool {
    find(key).is_some_and(|(_, kind)| matches!(kind, Type::Text | Type::TimeZone))
}

pub(super) fn gives_way(key: &str) -> bool {
    READ_UNATTENDED.contains(&key)
}

/// What is wrong with an entry, in words that begin with its key. Blocks.
///
/// A key that is like none of Rove's is no fault, since the file is shared with other builds.
pub(super) fn fault(key: &str, value: &Value) -> Option<String> {
    if value.is_null() {
        return None;
    }
    match find(key) {
        Some((name, _)) if name != key => Some(format!("{key} is not read: it is spelt {name}")),
        Some((_, kind)) => {
            kind.lacks(value).map(|wanted| format!("{key} takes {wanted}, not {:.80}", value.to_string()))
        }
        None => nested(key, value).map(|name| format!("{key} is not read: keys are not nested, so write {name:?}")),
    }
}

/// A setting that has been written as objects inside each other.
fn nested(key: &str, value: &Value) -> Option<String> {
    value.as_object()?.iter().find_map(|(inner, value)| {
        let key = format!("{key}.{inner}");
        find(&key).map(|(name, _)| name).or_else(|| nested(&key, value))
    })
}

impl Type {
    /// What it takes, unless `value` is that.
    fn lacks(self, value: &Value) -> Option<String> {
        let is_list_of = |test: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(test));
        let (fits, wanted) = match self {
            Self::Text => (value.is_string(), "text"),
            Self::Switch => (value.is_boolean(), "true or false"),
            Self::Count => (value.is_u64(), "a whole number"),
            Self::Positive => (value.as_u64().is_some_and(|it| it > 0), "a whole number above 0"),
            Self::Amount => (value.as_f64().is_some_and(|it| it >= 0.0), "a number of dollars"),
            Self::Fraction => (value.as_f64().is_some_and(|it| (0.0..=1.0).contains(&it)), "a number from 0 to 1"),
            Self::TextList => (is_list_of(Value::is_string), r#"a list, such as ["a","b"]"#),
            Self::IdList => (is_list_of(|id| id.as_i64().is_some_and(|id| id > 0)), "a list of numbers, such as [1,2]"),
            Self::List => (value.is_array(), "a JSON list"),
            Self::OneOf(names) => (names.split('|').any(|name| value == name), names),
            Self::Object => (value.is_object(), "a JSON object"),
            Self::TimeZone => {
                let text = value.as_str().unwrap_or_default();
                return (!zone::is_valid(text)).then(|| format!("a time zone's name, such as {}", zone::like(text)));
            }
        };
        (!fits).then(|| wanted.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_documented_setting_is_known() {
        let manual = include_str!("../../../../docs/settings.md").split("## Init scripts").next().unwrap();
        let pages = [
            include_str!("../../../../docs/delegation.md"),
            include_str!("../../../../docs/research.md"),
            include_str!("../../../../docs/team.md"),
        ];
        let sections = pages.map(|page| page.split("\n## ").find(|section| section.starts_with("Settings")).unwrap());
        let manual = [manual, &sections.join("\n")].concat();
        let manual = manual.replace("PROVIDER", "openai").replace("TIER", "deep").replace("TOOL", "fetch");
        let first_cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
        let keys: Vec<_> =
            first_cells.flat_map(|cell| cell.split('`').step_by(2)).filter(|key| !key.is_empty()).collect();
        assert!(keys.len() > 20);
        for key in keys {
            assert!(is_read(key), "{key}");
        }
    }

    #[test]
    fn only_an_id_can_be_any_text() {
        assert!(is_read("lastActiveVendor./home/me/my.app"));
        let unread = "web.perTask.* web.perTask web.perDay.fetch.x sandbox.openai.keyfile autoRouting.fast.engine \
            models.local.url delegation.engine.claude engineCommand";
        unread.split_whitespace().for_each(|key| assert!(!is_read(key), "{key}"));
    }

    #[test]
    fn every_key_names_a_wrong_type_and_a_wrong_case() {
        for (name, kind) in NAMES.values() {
            let key = if name.ends_with('.') { format!("{name}7") } else { name.clone() };
            let wrong = if matches!(kind, Type::Switch) { json!("true") } else { json!(true) };
            assert!(fault(&key, &wrong).unwrap().starts_with(&format!("{key} takes ")), "{key}");
            assert!(fault(&key.to_uppercase(), &wrong).unwrap().ends_with(&format!("it is spelt {key}")), "{key}");
        }
    }

    #[test]
    fn other_ways_to_write_a_key_are_named_and_the_keys_of_other_builds_are_not() {
        assert!(fault("worktree.clone_ignored", &json!(false)).unwrap().ends_with("worktree.cloneIgnored"));
        assert!(fault("web", &json!({"perDay": {"fetch": 3}})).unwrap().contains("web.perDay.fetch"));
        assert_eq!(fault("experimental.autoStatus", &json!(true)), None);
    }
}
