//! Shell completions and man pages, made on request from the commands and the verb table.

use clap::builder::PossibleValue;
use clap::{Arg, ArgAction, Command, ValueHint};
use rove_proto::schema::{GLOBAL_FLAGS, file_flag_help};
use rove_proto::table::{Arity, Flag, FlagValue, VERBS, Verb};

use crate::commands::prelude::*;

#[derive(Clone, clap::ValueEnum)]
pub(crate) enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The command, such as `api add`. Default: rove itself.
    command: Vec<String>,
    /// Write every page to this folder, such as ~/.local/share/man/man1.
    #[arg(long, value_name = "FOLDER", conflicts_with = "command")]
    into: Option<PathBuf>,
}

pub(crate) fn completions(rove: Command, shell: Shell) -> Result<()> {
    let shell = match shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    // The script goes to a buffer first, since clap panics if stdout is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_verbs(rove), "rove", &mut script);
    say(String::from_utf8_lossy(&script).trim_end());
    Ok(())
}

pub(crate) async fn pages(rove: Command, args: Args) -> Result<()> {
    let mut rove = with_verbs(rove);
    rove.build();
    if let Some(folder) = args.into {
        return blocking(move || {
            let written = fs::create_dir_all(&folder).and_then(|()| write_all(&rove, &folder));
            written.describe(format_args!("write the pages to {}", folder.display()))
        })
        .await;
    }
    let command = args.command.iter().try_fold(&rove, |command, name| command.find_subcommand(name));
    let unknown = || Error::new(Code::BadFlag, format!("there is no command {:?}", args.command.join(" ")));
    let mut text = Vec::new();
    page(command.ok_or_else(unknown)?).render(&mut text).describe("make the page")?;
    say(String::from_utf8_lossy(&text).trim_end());
    Ok(())
}

fn page(command: &Command) -> clap_mangen::Man {
    clap_mangen::Man::new(command.clone()).source(format!("rove {}", rove_proto::VERSION))
}

fn write_all(command: &Command, folder: &std::path::Path) -> std::io::Result<()> {
    page(command).generate_to(folder)?;
    command.get_subcommands().filter(|below| !below.is_hide_set()).try_for_each(|below| write_all(below, folder))
}

/// `rove api` parses its own arguments, so clap knows of its verbs only here.
fn with_verbs(rove: Command) -> Command {
    rove.mut_subcommand("api", |api| api.subcommands(VERBS.iter().map(|verb| describe(verb))))
        .disable_help_subcommand(true)
}

fn describe(verb: &Verb) -> Command {
    let own = verb.flags.iter().flat_map(|flag| {
        let from_file = |name| option(name, Some("PATH")).help(file_flag_help(flag));
        [argument(flag)].into_iter().chain(flag.file_flag.map(from_file))
    });
    // clap brings its own --help.
    let global = GLOBAL_FLAGS.iter().filter(|flag| flag.name != "help" && verb.flag(flag.name).is_none());
    Command::new(verb.name)
        .visible_aliases(verb.aliases)
        .about(verb.summary)
        .long_about(format!("{}\n\n{}", verb.summary, verb.details).trim_end().to_owned())
        .args(own)
        .args(global.map(|flag| option(flag.name, flag.placeholder).help(flag.help)))
}

fn argument(flag: &Flag) -> Arg {
    let placeholder = (!matches!(flag.value, FlagValue::Bool)).then(|| flag.placeholder.unwrap_or("VALUE"));
    let help = flag.help.to_owned() + &flag.default.map(|default| format!(" Default: {default}.")).unwrap_or_default();
    let mut argument = option(flag.name, placeholder).help(help).required(flag.required && flag.file_flag.is_none());
    if let FlagValue::Choice(choices) = flag.value {
        argument = argument.value_parser(choices.iter().map(|it| PossibleValue::new(it.name)).collect::<Vec<_>>());
    }
    if flag.arity == Arity::Repeatable { argument.action(ArgAction::Append) } else { argument }
}

/// A switch, if it has no placeholder.
fn option(name: &'static str, placeholder: Option<&'static str>) -> Arg {
    let option = Arg::new(name).long(name);
    let Some(placeholder) = placeholder else { return option.action(ArgAction::SetTrue) };
    let hint = if placeholder.starts_with("PATH") { ValueHint::AnyPath } else { ValueHint::Other };
    // zsh would take a colon for the end of the name.
    option.value_name(if placeholder.contains(':') { "VALUE" } else { placeholder }).value_hint(hint)
}
