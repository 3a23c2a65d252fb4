use rove_proto::pb::{ImportOutcome, ImportReply, ImportRequest, ImportedTask};

use crate::commands::prelude::*;
use crate::commands::{config, project};
use crate::support::output::Exit;

const MAX_KEYS_SHOWN: usize = 30;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Say what would be imported and what skipped, and change nothing.
    #[arg(long)]
    dry_run: bool,
}

pub(crate) async fn run(home: &Home, Args { dry_run }: Args) -> Result<()> {
    let mut node = NodeClient::new(project::node(home).await?).max_decoding_message_size(usize::MAX);
    let ImportReply { tasks, left, running, routines, backlogs } =
        node.import(ImportRequest { dry_run }).await.map_err(explain)?.into_inner();
    let is_partial =
        [&tasks, &routines, &backlogs].into_iter().flatten().any(|it| it.outcome() == ImportOutcome::Skipped);
    show_outcomes("tasks", &tasks, dry_run);
    for (kind, items) in [("routines", routines), ("backlogs", backlogs)] {
        if !items.is_empty() {
            show_outcomes(kind, &items, dry_run);
        }
    }
    show_settings(home, &config::read(home).await?);
    if !left.is_empty() {
        say(format_args!("Not imported, and left as they are: {}.", left.join(", ")));
    }
    if !running.is_empty() {
        warn(format_args!(
            "rove: the original Rove is running here, and is left alone: {}.\n\
             Its engines stay with it, so none is started from here for an imported task. \
             Stop it first: run `reset` with its executable, which `which -a rove` may list. This one would not stop it.",
            running.join(", ")
        ));
    }
    if is_partial && !dry_run {
        std::process::exit(Exit::Partial as i32);
    }
    Ok(())
}

fn show_outcomes(kind: &str, items: &[ImportedTask], dry_run: bool) {
    let (taken, skipped) = if dry_run { ("Would import", "Would skip") } else { ("Imported", "Skipped") };
    for item in items.iter().filter(|item| item.outcome() != ImportOutcome::Earlier) {
        let verb = if item.outcome() == ImportOutcome::Imported { taken } else { skipped };
        let id = if item.id.is_empty() { "a record with no id" } else { &item.id };
        say(format!("{verb} {id} {}", item.title).trim_end());
        item.remarks.iter().for_each(|remark| _ = say(format_args!("  {}", printable(remark))));
    }
    let count = |outcome| items.iter().filter(|item| item.outcome() == outcome).count();
    let [new, not, earlier] = [ImportOutcome::Imported, ImportOutcome::Skipped, ImportOutcome::Earlier].map(count);
    say(format_args!("{taken} {new} of {} {kind}: {not} skipped, {earlier} imported earlier.", items.len()));
}

fn show_settings(home: &Home, settings: &Settings) {
    say(format_args!("The settings are used where they are, in {}.", home.settings_file().display()));
    let mut unread: Vec<_> = settings.unread().map(printable).collect();
    if unread.len() > MAX_KEYS_SHOWN {
        let more = unread.split_off(MAX_KEYS_SHOWN).len();
        unread.push(format!("and {more} more"));
    }
    if !unread.is_empty() {
        say(format_args!("  These have no effect here: {}.", unread.join(", ")));
    }
    for alias in settings.get(settings::MACHINES).unwrap_or_default().keys() {
        say(printable(&format!("  The machine {alias} needs this Rove too, and a `rove import` of its own.")));
    }
}
