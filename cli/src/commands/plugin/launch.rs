//! Runs a plugin's build steps and actions, in the person's terminal.

use std::env;

use rove_node::sweep::Tracked;
use rove_runtime::plugin::{self, Command, Plugin};

use super::registry;
use crate::api;
use crate::commands::prelude::*;

#[derive(clap::Args)]
pub(crate) struct ActionArgs {
    /// As `rove plugin list` shows it.
    #[arg(value_name = "PLUGIN.ACTION")]
    name: String,
    /// The task to run it for. Default: the one that you are in, if any.
    #[arg(long, value_name = "ID")]
    task_id: Option<String>,
    /// More arguments for its command. Put `--` before any that begin with a dash.
    args: Vec<String>,
}

pub(super) async fn action(home: &Home, ActionArgs { name, task_id, args }: ActionArgs) -> Result<()> {
    let unknown = || plugin::bad(format!("no plugin has the action {name:?}")).next(["plugin", "list"]);
    let (id, own) = name.rsplit_once('.').ok_or_else(unknown)?;
    let found = registry::load(home, id).await?;
    let command = found.manifest.actions.iter().find(|action| action.id == own).ok_or_else(unknown)?;
    if !found.entry.enabled {
        return Err(plugin::bad(format!("{id} is disabled")).next(["plugin", "enable", id]));
    }
    // The hub makes the link and the socket that the action is told of.
    hub::reach(home).await?;
    let mut process = process(home, &found, command)?;
    process.args(args);
    if let Some(task_id) = task_id.or_else(|| env::var("ROVE_TASK_ID").ok()).filter(|id| !id.is_empty()) {
        let task = api::ask(home, pb::GetTaskRequest { task_id }).await?.task.unwrap_or_default();
        process.env("ROVE_PLUGIN_TASK_ID", task.id).env("ROVE_PLUGIN_TASK_TITLE", task.title);
    }
    run_logged(home, id, &format!("action {own}"), process, command.timeout()).await
}

pub(super) async fn build(home: &Home, new: &Plugin) -> Result<()> {
    for step in &new.manifest.build {
        let mut process = process(home, new, step)?;
        // The usual link exists only once a daemon has run.
        process.env("ROVE_BIN_PATH", env::current_exe().describe("find this executable")?);
        let what = printable(&format!("build step `{}`", command_line(&step.command)));
        run_logged(home, new.id(), &what, process, step.timeout()).await?;
    }
    Ok(())
}

fn process(home: &Home, of: &Plugin, command: &Command) -> Result<tokio::process::Command> {
    let argv = of.argv(&command.command);
    let (program, args) = argv.split_first().ok_or_else(|| plugin::bad("the command names no program"))?;
    let mut process = tokio::process::Command::new(program);
    // What another plugin was given is not for this one.
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ROVE_PLUGIN_")) {
        process.env_remove(name);
    }
    process.args(args).current_dir(&of.entry.root).env("PWD", &of.entry.root).envs(of.variables(home));
    Ok(process)
}

async fn run_logged(
    home: &Home,
    id: &str,
    what: &str,
    mut process: tokio::process::Command,
    limit: Option<Duration>,
) -> Result<()> {
    let limit = limit.unwrap_or(Duration::MAX);
    let own = home.clone();
    let tracked = blocking(move || Ok(Tracked::attended(&own))).await?;
    tracked.mark(&mut process);
    let outcome = timeout(limit, process.status()).await;
    match outcome {
        Ok(_) => tracked.finish(),
        Err(_) => tracked.end().await,
    }
    let (succeeded, how) = match outcome {
        Ok(Ok(status)) => {
            let how = status.code().map(|code| format!("exited with code {code}"));
            (status.success(), how.unwrap_or_else(|| format!("was ended by {status}")))
        }
        Ok(Err(cause)) => (false, format!("could not start: {cause}")),
        Err(_) => (false, format!("was ended after {:.1} s", limit.as_secs_f64())),
    };
    let (home, own, line) = (home.clone(), id.to_owned(), format!("{what} {how}"));
    if let Err(error) = blocking(move || plugin::log(&home, &own, &line, "").describe("write the plugin's log")).await {
        warn(format_args!("rove: {error}"));
    }
    if succeeded { Ok(()) } else { Err(plugin::bad(format!("the {what} of {id} {how}"))) }
}
