//! `rove repo`: stores an init script and prompt for a repository that has no `.rove/init.sh` or `.rove/init-
//! prompt.md`.

use clap::ArgGroup;
use rove_proto::user_text;

use crate::commands::prelude::*;
use crate::commands::project;

const SCRIPT: InitItem = InitItem { key: "initScript", name: "Init script", file: ".rove/init.sh" };
const PROMPT: InitItem = InitItem { key: "initPrompt", name: "Init prompt", file: ".rove/init-prompt.md" };
/// A script is passed as one argument, and the kernel takes 128 KiB in that.
const MAX_BYTES: usize = 100_000;

struct InitItem {
    key: &'static str,
    name: &'static str,
    /// Outranks the setting.
    file: &'static str,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print what is stored for a repository, and which of its own files outrank that.
    Show {
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// Store a script, a prompt or both.
    #[command(group = ArgGroup::new("parts").required(true).multiple(true))]
    Set {
        #[arg(default_value = ".")]
        path: PathBuf,
        /// Shell code to run in each new worktree. What it exports reaches the engine.
        #[arg(long, value_name = "TEXT", group = "parts")]
        init_script: Option<String>,
        /// The same, read from a file now.
        #[arg(long, value_name = "FILE", group = "parts", conflicts_with = "init_script")]
        init_script_file: Option<PathBuf>,
        /// The first message of an engine that `add --start` starts.
        #[arg(long, value_name = "TEXT", group = "parts", allow_hyphen_values = true)]
        init_prompt: Option<String>,
        /// The same, read from a file now.
        #[arg(long, value_name = "FILE", group = "parts", conflicts_with = "init_prompt")]
        init_prompt_file: Option<PathBuf>,
    },
    /// Drop the script and the prompt, or the one that is named.
    Unset {
        #[arg(default_value = ".")]
        path: PathBuf,
        /// Drop the script.
        #[arg(long)]
        init_script: bool,
        /// Drop the prompt.
        #[arg(long)]
        init_prompt: bool,
    },
}

pub(crate) async fn run(home: &Home, command: Command) -> Result<()> {
    let (path, changes) = match command {
        Command::Show { path } => (path, Vec::new()),
        Command::Set { path, init_script, init_script_file, init_prompt, init_prompt_file } => {
            let given = [
                (SCRIPT.key, text(init_script, init_script_file)?),
                (PROMPT.key, text(init_prompt, init_prompt_file)?),
            ];
            (path, given.into_iter().filter(|(_, text)| text.is_some()).collect())
        }
        Command::Unset { path, init_script, init_prompt } => {
            let named = [(SCRIPT.key, init_script || !init_prompt), (PROMPT.key, init_prompt || !init_script)];
            (path, named.into_iter().filter(|(_, is_named)| *is_named).map(|(key, _)| (key, None)).collect())
        }
    };
    let root = project::root(home, &path).await?;
    if !changes.is_empty() {
        let root = root.clone();
        Settings::edit(home, move |settings| change(settings, root, changes)).await?;
    }
    let mut configs = Settings::read(home).await?.get(settings::REPO_CONFIGS)?;
    show(&root, &configs.remove(&root).unwrap_or_default());
    Ok(())
}

fn text(given: Option<String>, file: Option<PathBuf>) -> Result<Option<String>> {
    let refuse = |why: String| Err(Error::new(Code::BadFlag, why));
    let text = match file {
        Some(file) => match std::fs::File::open(&file).and_then(|file| user_text::read(file, MAX_BYTES)) {
            Ok(text) => Some(text),
            Err(cause) => return refuse(format!("cannot read {}: {cause}", file.display())),
        },
        None => given,
    };
    match text {
        Some(text) if text.trim().is_empty() => refuse("the text is blank".to_owned()),
        Some(text) if text.contains('\0') => refuse("the text holds a NUL".to_owned()),
        Some(text) if text.len() > MAX_BYTES => refuse(format!("the text is over the limit of {MAX_BYTES} bytes")),
        text => Ok(text),
    }
}

/// `None` drops a part.
fn change(settings: &mut Settings, root: String, changes: Vec<(&str, Option<String>)>) -> Result<()> {
    let mut configs = settings.get(settings::REPO_CONFIGS)?;
    let config = configs.entry(root).or_default();
    for (key, text) in changes {
        match text {
            Some(text) => config.insert(key.to_owned(), text.into()),
            None => config.shift_remove(key),
        };
    }
    configs.retain(|_, config| !config.is_empty());
    if configs.is_empty() {
        settings.unset(&settings::REPO_CONFIGS.key());
        return Ok(());
    }
    settings.set(settings::REPO_CONFIGS, &configs)
}

fn show(root: &str, config: &Map<String, Value>) {
    say(root);
    for InitItem { key, name, file } in [SCRIPT, PROMPT] {
        let stored = config.get(key).and_then(Value::as_str);
        let state = if stored.is_some() { "stored" } else { "not stored" };
        match Path::new(root).join(file).exists() {
            true => say(format_args!("{name}: {state}; a worktree that has {file} uses that")),
            false => say(format_args!("{name}: {state}")),
        };
        for line in stored.unwrap_or_default().lines() {
            say(format_args!("  {line}"));
        }
    }
}
