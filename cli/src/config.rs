//! `rove config`.

use clap::Subcommand;
use rove_proto::{Code, Error, Home, Result, Settings, limits};
use serde_json::Value;

use crate::output::{json, say};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    /// Print where the settings file is.
    #[arg(long)]
    path: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print a setting. Exits 1 if it is not set.
    Get { key: String },
    /// Change a setting. It applies from the next call.
    Set {
        key: String,
        /// JSON, or plain text.
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Put a setting back to its default.
    Unset { key: String },
    /// Print all that is set, as JSON.
    List,
}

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
    ("codex.allowGitWrites", Type::Switch),
    ("codex.allowRoveSocket", Type::Switch),
    ("consult.model", Type::Text),
    ("customEngineIds", Type::TextList),
    ("defaultVendor", Type::Text),
    ("delegation.archiveDir", Type::Text),
    ("delegation.draftFallback", Type::OneOf("fail|ready")),
    ("delegation.engine.anthropic|openai", Type::Text),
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
    ("routine.timeZone", Type::Text),
    ("sandbox.allowHosts", Type::TextList),
    ("sandbox.allowPrivateHosts", Type::TextList),
    ("sandbox.anthropic|openai.baseUrl|keyEnv|keyFile", Type::Text),
    ("sandbox.cgroup", Type::Text),
    ("sandbox.defaultInstance", Type::Text),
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

pub(crate) async fn run(home: &Home, args: Args) -> Result<()> {
    match args.command {
        None if args.path => drop(say(home.settings_file().display())),
        None | Some(Command::List) => drop(say(json(Settings::read(home).await?.values(), true))),
        Some(Command::Get { key }) => match Settings::read(home).await?.get(&key)? {
            Some(Value::String(text)) => drop(say(text)),
            Some(value) => drop(say(value)),
            None => return Err(Error::internal(format!("{key} is not set"))),
        },
        Some(Command::Set { key, value }) => {
            let value = typed(&key, value)?;
            Settings::edit(home, move |settings| settings.set(&key, value)).await?;
        }
        Some(Command::Unset { key }) => drop(Settings::edit(home, move |settings| Ok(settings.unset(&key))).await?),
    }
    Ok(())
}

fn type_of(key: &str) -> Option<Type> {
    let fits = |name: &str| {
        let (choices, parts) = (name.split('.'), key.split('.'));
        let (wanted, given) = (choices.clone().count(), parts.clone().count());
        let is_chosen = |(choices, part): (&str, &str)| choices.is_empty() || choices.split('|').any(|it| it == part);
        (given == wanted || given > wanted && name.ends_with('.')) && choices.zip(parts).all(is_chosen)
    };
    KNOWN.iter().find(|(name, _)| fits(name)).map(|(_, kind)| *kind)
}

pub(crate) fn is_read(key: &str) -> bool {
    type_of(key).is_some()
}

/// Catches a wrong value now, rather than at the call that needs it.
fn typed(key: &str, text: String) -> Result<Value> {
    limits::check_depth(&text).map_err(|why| Error::new(Code::BadFlag, format!("the value of {key} {why}")))?;
    let value = serde_json::from_str(&text).unwrap_or_else(|_| Value::String(text.clone()));
    let (fits, wanted) = match type_of(key) {
        // The file is shared with other builds of Rove, which may know the key.
        None => {
            crate::output::warn(format_args!("rove: this build does not read {key}; it is stored all the same"));
            return Ok(value);
        }
        Some(Type::Text) if !value.is_string() => return Ok(Value::String(text)),
        Some(Type::Text) => (true, "text"),
        Some(Type::Switch) => (value.is_boolean(), "true or false"),
        Some(Type::Count) => (value.is_u64(), "a whole number"),
        Some(Type::Positive) => (value.as_u64().is_some_and(|it| it > 0), "a whole number above 0"),
        Some(Type::Amount) => (value.as_f64().is_some_and(|it| it >= 0.0), "a number of dollars"),
        Some(Type::Fraction) => (value.as_f64().is_some_and(|it| (0.0..=1.0).contains(&it)), "a number from 0 to 1"),
        Some(Type::TextList) => {
            (value.as_array().is_some_and(|items| items.iter().all(Value::is_string)), r#"a list, such as ["a","b"]"#)
        }
        Some(Type::IdList) => {
            let is_id = |item: &Value| item.as_i64().is_some_and(|id| id > 0);
            (value.as_array().is_some_and(|items| items.iter().all(is_id)), "a list of numbers, such as [1,2]")
        }
        Some(Type::List) => (value.is_array(), "a JSON list"),
        Some(Type::OneOf(names)) => (names.split('|').any(|name| value == name), names),
        Some(Type::Object) => (value.is_object(), "a JSON object"),
    };
    if fits { Ok(value) } else { Err(Error::new(Code::BadFlag, format!("{key} takes {wanted}, not {text}"))) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_documented_setting_is_known() {
        let manual = include_str!("../../docs/settings.md").split("## Init scripts").next().unwrap();
        let pages = [
            include_str!("../../docs/delegation.md"),
            include_str!("../../docs/research.md"),
            include_str!("../../docs/team.md"),
        ];
        let sections = pages.map(|page| page.split("\n## ").find(|section| section.starts_with("Settings")).unwrap());
        let manual = [manual, &sections.join("\n")].concat();
        let manual = manual.replace("PROVIDER", "openai").replace("TIER", "deep").replace("TOOL", "fetch");
        let first_cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
        let keys: Vec<_> =
            first_cells.flat_map(|cell| cell.split('`').step_by(2)).filter(|key| !key.is_empty()).collect();
        assert!(keys.len() > 20);
        for key in keys {
            assert!(super::type_of(key).is_some(), "{key}");
        }
    }

    #[test]
    fn only_an_id_can_be_any_text() {
        assert!(super::is_read("lastActiveVendor./home/me/my.app"));
        let unread = "web.perTask.* web.perTask web.perDay.fetch.x sandbox.openai.keyfile autoRouting.fast.engine \
            models.local.url delegation.engine.claude engineCommand";
        unread.split_whitespace().for_each(|key| assert!(!super::is_read(key), "{key}"));
    }
}
