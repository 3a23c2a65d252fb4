//! The commands for people.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use rove_proto::{Error, Result};
use rove_runtime::Home;
use rove_runtime::daemon::Daemon;

use crate::{attach, config, daemon, demo, folder, machine, project, repo};

const OPEN_HELP: &str = "`rove` alone shows the whole fleet in this terminal. `rove PATH` prints the id of the task for that folder, and on a terminal attaches to it.";

/// Run many coding agents at once, each in its own git worktree, on every machine that you can ssh to.
#[derive(Parser)]
#[command(name = "rove", version, after_help = OPEN_HELP)]
enum Command {
    /// Call a verb and print its JSON. `rove api --help` lists them.
    Api,
    /// Join a task's terminal, on whichever machine it runs. Ctrl-] leaves it.
    Attach {
        /// The task's id.
        task: String,
        /// The tab, if not the first, or with `tab-N::leaf-N` one of its panes.
        #[arg(long, value_name = "tab-N")]
        tab: Option<String>,
    },
    /// Manage the other machines.
    #[command(subcommand)]
    Machine(machine::Command),
    /// Save a repository as a project.
    Add {
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// Forget a project. Its files and its tasks stay.
    Remove {
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// List a repository's worktrees that belong to no task, or make tasks of them.
    Adopt(crate::adopt::Args),
    /// Take over the tasks, routines and backlogs of the original, TypeScript Rove. Its files stay as they are.
    Import(crate::import::Args),
    /// Print this machine's tasks as JSON, CSV or a table. It starts no daemon.
    Export(crate::export::Args),
    /// Stop the daemons, and every engine and terminal of this machine. Worktrees stay as they are.
    Reset(crate::reset::Args),
    /// Teach coding agents to use Rove.
    #[command(long_flag = "skill")]
    Skill(crate::skill::Args),
    /// Give a repository an init script or a first prompt without committing one.
    #[command(subcommand)]
    Repo(repo::Command),
    /// Add engines, panes, actions and hooks, or the built-in backlog and GitHub issues.
    #[command(subcommand)]
    Plugin(crate::plugin::Command),
    /// Serve the dashboard, the WebSocket bridge and routines' webhooks, until interrupted.
    // Not `web`, which is a common name for a folder.
    #[command(name = "web-server", long_flag = "web")]
    Web(crate::web::Web),
    /// Offer delegation to an MCP client, such as Claude Code, on stdin and stdout.
    Mcp(crate::mcp::Args),
    /// Read and change the settings.
    Config(config::Args),
    /// Look at, stop or restart the daemons. They start by themselves when needed.
    Daemon(daemon::Args),
    /// Say what is wrong with this machine and the others, and how to mend it.
    Doctor,
    /// Fan a prompt out over three throw-away machines, and land the winner.
    Demo(demo::Args),
    /// Print the script that makes a shell complete Rove's commands, verbs and flags.
    Completions { shell: crate::manual::Shell },
    /// Print a man page, or write them all to a folder.
    Manual(crate::manual::Args),
    /// Run the hub in the foreground.
    Hub(crate::foreground::Args),
    /// Run the node in the foreground.
    #[command(args_conflicts_with_subcommands = true)]
    Node {
        #[command(flatten)]
        args: crate::foreground::Args,
        #[command(subcommand)]
        role: Option<NodeRole>,
    },
    #[command(external_subcommand)]
    Folder(Vec<OsString>),
}

#[derive(Subcommand)]
enum NodeRole {
    /// Connect stdin and stdout to this machine's node. This is what a hub runs over ssh.
    Proxy,
    /// Restart the node from this executable, and the hub if it runs. This is how an upgrade ends.
    #[command(hide = true)]
    Renew,
}

pub(crate) async fn run(args: impl Iterator<Item = OsString>) -> Result<()> {
    let command = Command::parse_from(["rove".into()].into_iter().chain(args));
    let home = Home::from_env()?;
    match command {
        Command::Api => Err(Error::internal("`api` has to be the first argument")),
        Command::Attach { task, tab } => attach::run(&home, &task, tab.as_deref()).await,
        Command::Machine(command) => machine::run(&home, command).await,
        Command::Add { path } => project::save(&home, &path).await,
        Command::Remove { path } => project::forget(&home, &path).await,
        Command::Adopt(args) => crate::adopt::run(&home, args).await,
        Command::Import(args) => crate::import::run(&home, args).await,
        Command::Export(args) => crate::export::run(&home, args).await,
        Command::Reset(args) => crate::reset::run(&home, args).await,
        Command::Skill(args) => crate::skill::run(args).await,
        Command::Repo(command) => repo::run(&home, command).await,
        Command::Plugin(command) => crate::plugin::run(&home, command).await,
        Command::Web(args) => crate::web::run(&home, args).await,
        Command::Mcp(args) => crate::mcp::run(home, args).await,
        Command::Folder(args) => folder::open(&home, &args).await,
        Command::Config(args) => config::run(&home, args).await,
        Command::Daemon(args) => daemon::run(&home, args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Doctor => crate::doctor::everything(&home).await,
        Command::Completions { shell } => crate::manual::completions(Command::command(), shell),
        Command::Manual(args) => crate::manual::pages(Command::command(), args).await,
        Command::Hub(args) => args.run(Daemon::Hub, home, rove_hub::run).await,
        Command::Node { role: Some(NodeRole::Renew), .. } => daemon::renew(&home).await,
        Command::Node { role: None, args } => args.run(Daemon::Node, home, rove_node::run).await,
        Command::Node { role: Some(NodeRole::Proxy), .. } => rove_node::proxy::run(home).await,
    }
}
