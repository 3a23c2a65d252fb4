pub(crate) mod install;
pub(crate) mod launch;
pub(crate) mod registry;
pub(crate) mod show;

use rove_proto::BuiltIns;
use rove_runtime::plugin;

use crate::commands::prelude::*;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Turn on a built-in plugin, or clone one from a git repository and build it.
    Install(install::Args),
    /// Use a folder of your own as a plugin. It is neither copied nor built.
    Link {
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// List the plugins, what each one offers, and what is wrong with any.
    List,
    /// Turn a plugin on again.
    Enable { id: String },
    /// Turn a plugin off, and keep it.
    Disable { id: String },
    /// Remove a plugin. Its settings, config and state stay, and so does a linked folder.
    #[command(visible_alias = "unlink")]
    Uninstall { id: String },
    /// Print the end of a plugin's log, which has how its commands ended.
    Log {
        id: String,
        /// How many lines.
        #[arg(long, short = 'n', default_value_t = 100)]
        lines: usize,
    },
    /// Run one of a plugin's actions, in this terminal.
    Action(launch::ActionArgs),
    /// Print a plugin's settings, or change one.
    Config {
        id: String,
        key: Option<String>,
        #[arg(allow_negative_numbers = true)]
        value: Option<String>,
        /// Put the setting back to its default.
        #[arg(long, requires = "key", conflicts_with = "value")]
        unset: bool,
    },
    /// Print the folder for a plugin's own configuration files.
    ConfigDir { id: String },
}

pub(crate) async fn run(home: &Home, command: Command) -> Result<()> {
    let shows_engines =
        matches!(command, Command::Install(_) | Command::Link { .. } | Command::Enable { .. } | Command::List);
    match command {
        Command::Install(install::Args { source: id, git_ref: None, folder: None, .. }) | Command::Enable { id }
            if is_built_in(&id) =>
        {
            rove_runtime::plugin::set_built_in(home, &id, true).await?;
            say(format_args!("Installed {id}. `rove api --help` now lists its verbs."));
        }
        Command::Uninstall { id } | Command::Disable { id } if is_built_in(&id) => {
            rove_runtime::plugin::set_built_in(home, &id, false).await?;
            say(format_args!("{id} is off. What it has stored stays."));
        }
        Command::Install(args) if is_built_in(&args.source) => {
            return Err(plugin::bad(format!("{} is built in, so it takes no --ref or --folder", args.source)));
        }
        Command::Install(args) => install::clone(home, args).await?,
        Command::Link { path } => install::link(home, path).await?,
        Command::Uninstall { id } => install::remove(home, &id).await?,
        Command::List => show::list(home).await?,
        Command::Enable { id } => {
            registry::load(home, &id).await?;
            registry::change(home, &id, |entry| entry.enabled = true).await?;
            say(format_args!("Enabled {id}."));
        }
        Command::Disable { id } => {
            registry::change(home, &id, |entry| entry.enabled = false).await?;
            say(format_args!("Disabled {id}."));
        }
        Command::Log { id, lines } => show::log(home, &id, lines).await?,
        Command::Action(action) => launch::action(home, action).await?,
        Command::Config { id, key: Some(key), unset: true, .. } => {
            registry::change(home, &id, move |entry| drop(entry.settings.remove(&key))).await?;
        }
        Command::Config { id, key, value, .. } => configure(home, &id, key, value).await?,
        Command::ConfigDir { id } => {
            registry::entry(home, &id).await?;
            let home = home.clone();
            say(blocking(move || registry::prepare(&home, &id)).await?.join("config").display());
        }
    }
    if shows_engines {
        let shadowed = rove_node::shadowed_engines(&Settings::read(home).await?);
        shadowed.iter().for_each(|line| warn(format_args!("rove: {line}")));
    }
    Ok(())
}

fn is_built_in(id: &str) -> bool {
    BuiltIns::ALL.iter().any(|(known, _)| *known == id)
}

async fn configure(home: &Home, id: &str, key: Option<String>, value: Option<String>) -> Result<()> {
    let found = registry::load(home, id).await?;
    let Some(key) = key else {
        show::settings(&found);
        return Ok(());
    };
    let unknown = || plugin::bad(format!("{id} has no setting {key:?}")).next(["plugin", "config", id]);
    let setting = found.manifest.settings.iter().find(|setting| setting.key == key).ok_or_else(unknown)?;
    let Some(value) = value else {
        let value = found.settings().find(|(name, _)| *name == key).and_then(|(_, value)| value);
        say(value.ok_or_else(|| plugin::bad(format!("{key} is not set")))?);
        return Ok(());
    };
    setting.check(&value)?;
    registry::change(home, id, move |entry| drop(entry.settings.insert(key, value))).await
}
