//! The subcommands other than `rove api`, and their dispatch.

pub(crate) mod adopt;
pub(crate) mod askpass;
pub(crate) mod attach;
pub(crate) mod config;
pub(crate) mod daemon;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod export;
pub(crate) mod folder;
pub(crate) mod foreground;
pub(crate) mod hook;
pub(crate) mod import;
pub(crate) mod machine;
pub(crate) mod manual;
pub(crate) mod mcp;
pub(crate) mod plugin;
mod prelude;
pub(crate) mod project;
pub(crate) mod repo;
pub(crate) mod reset;
pub(crate) mod rx;
pub(crate) mod skill;
pub(crate) mod web;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::prelude::*;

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
    Adopt(adopt::Args),
    /// Take over the tasks, routines and backlogs of the original, TypeScript Rove. Its files stay as they are.
    Import(import::Args),
    /// Print this machine's tasks as JSON, CSV or a table. It starts no daemon.
    Export(export::Args),
    /// Stop the daemons, and every engine and terminal of this machine. Worktrees stay as they are.
    Reset(reset::Args),
    /// Teach coding agents to use Rove.
    #[command(long_flag = "skill")]
    Skill(skill::Args),
    /// Give a repository an init script or a first prompt without committing one.
    #[command(subcommand)]
    Repo(repo::Command),
    /// Add engines, panes, actions and hooks, or the built-in backlog and GitHub issues.
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Serve the dashboard, the WebSocket bridge and routines' webhooks, until interrupted.
    // Not `web`, which is a common name for a folder.
    #[command(name = "web-server", long_flag = "web")]
    Web(web::Web),
    /// Offer delegation to an MCP client, such as Claude Code, on stdin and stdout.
    Mcp(mcp::Args),
    /// Read and change the settings.
    Config(config::Args),
    /// Look at, stop or restart the daemons. They start by themselves when needed.
    Daemon(daemon::Args),
    /// Say what is wrong with this machine and the others, and how to mend it.
    Doctor,
    /// Fan a prompt out over three throw-away machines, and land the winner.
    Demo(demo::Args),
    /// Print the script that makes a shell complete Rove's commands, verbs and flags.
    Completions { shell: manual::Shell },
    /// Print a man page, or write them all to a folder.
    Manual(manual::Args),
    /// Run the hub in the foreground.
    Hub(foreground::Args),
    /// Run the node in the foreground.
    #[command(args_conflicts_with_subcommands = true)]
    Node {
        #[command(flatten)]
        args: foreground::Args,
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
        Command::Adopt(args) => adopt::run(&home, args).await,
        Command::Import(args) => import::run(&home, args).await,
        Command::Export(args) => export::run(&home, args).await,
        Command::Reset(args) => reset::run(&home, args).await,
        Command::Skill(args) => skill::run(args).await,
        Command::Repo(command) => repo::run(&home, command).await,
        Command::Plugin(command) => plugin::run(&home, command).await,
        Command::Web(args) => web::run(&home, args).await,
        Command::Mcp(args) => mcp::run(home, args).await,
        Command::Folder(args) => folder::open(&home, &args).await,
        Command::Config(args) => config::run(&home, args).await,
        Command::Daemon(args) => daemon::run(&home, args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Doctor => doctor::everything(&home).await,
        Command::Completions { shell } => manual::completions(Command::command(), shell),
        Command::Manual(args) => manual::pages(Command::command(), args).await,
        Command::Hub(args) => args.run(Daemon::Hub, home, rove_hub::run).await,
        Command::Node { role: Some(NodeRole::Renew), .. } => daemon::renew(&home).await,
        Command::Node { role: None, args } => args.run(Daemon::Node, home, rove_node::run).await,
        Command::Node { role: Some(NodeRole::Proxy), .. } => rove_node::proxy::run(home).await,
    }
}
