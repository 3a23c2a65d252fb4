use crate::commands::prelude::*;
use crate::support::output::json;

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
    /// Print what a setting means, what it takes and its default. Without a key, print all of them.
    Describe { key: Option<String> },
}

pub(crate) async fn run(home: &Home, args: Args) -> Result<()> {
    match args.command {
        None if args.path => drop(say(home.settings_file().display())),
        None | Some(Command::List) => drop(say(json(read(home).await?.values(), true))),
        Some(Command::Get { key }) => match read(home).await?.values().get(&key) {
            None | Some(Value::Null) => return Err(Error::internal(format!("{key} is not set"))),
            Some(Value::String(text)) => drop(say(text)),
            Some(value) => drop(say(value)),
        },
        Some(Command::Set { key, value }) => {
            let named = key.clone();
            Settings::edit(home, move |settings| settings.set_from_text(&named, &value)).await?;
            // The file is shared with other builds of Rove, which may know the key.
            if !Settings::is_read(&key) {
                warn(format_args!("rove: this build does not read {key}; it is stored all the same"));
            }
        }
        Some(Command::Describe { key }) => drop(say(settings::describe(key.as_deref())?)),
        Some(Command::Unset { key }) => drop(Settings::edit(home, move |settings| Ok(settings.unset(&key))).await?),
    }
    Ok(())
}

/// Reads the settings, and tells the person what is wrong with them.
pub(crate) async fn read(home: &Home) -> Result<Settings> {
    let settings = Settings::read(home).await?;
    for fault in settings.faults() {
        warn(format_args!("rove: {}", printable(&fault)));
    }
    Ok(settings)
}
