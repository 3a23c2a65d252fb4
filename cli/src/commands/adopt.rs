use glob::Pattern;

use crate::api::ask;
use crate::commands::prelude::*;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the worktrees whose path or folder name matches, such as 'fix-*'.
    glob: Option<Pattern>,
    /// The repository.
    #[arg(long, default_value = ".", value_name = "PATH")]
    repo: String,
    /// The engine of the new tasks.
    #[arg(long, value_name = "ID")]
    vendor: Option<String>,
    /// Adopt those that match. Without it they are only listed.
    #[arg(long, short, requires = "glob")]
    yes: bool,
}

pub(crate) async fn run(home: &Home, Args { glob, repo, vendor, yes }: Args) -> Result<()> {
    let pb::DiscoverAdoptableReply { mut worktrees, unreadable } =
        ask(home, pb::DiscoverAdoptableRequest { repo: repo.clone() }).await?;
    unreadable.iter().for_each(|name| warn(format_args!("rove: cannot read the worktree of .git/worktrees/{name}")));
    if let Some(glob) = &glob {
        let matches = |path: &Path| {
            glob.matches_path(path) || path.file_name().is_some_and(|name| glob.matches_path(name.as_ref()))
        };
        worktrees.retain(|worktree| matches(worktree.path.as_ref()));
    }
    match (&glob, &worktrees[..]) {
        (Some(glob), []) => return Err(Error::new(Code::NoWorktree, format!("no adoptable worktree matches {glob}"))),
        (None, []) => say("No worktree can be adopted."),
        _ if yes => return adopt_all(home, &repo, vendor, worktrees).await,
        _ => {
            say(columns(&worktrees.into_iter().map(row).collect::<Vec<_>>()));
            say(if glob.is_some() { "Add --yes to adopt these." } else { "To adopt them all: rove adopt '*' --yes" })
        }
    };
    Ok(())
}

fn row(worktree: pb::AdoptableWorktree) -> [String; 3] {
    let state = worktree.dirty.map_or("unread", |dirty| if dirty { "dirty" } else { "clean" });
    [worktree.path, worktree.branch.unwrap_or_else(|| "(detached)".into()), state.into()]
}

/// A worktree that fails does not stop the rest.
async fn adopt_all(home: &Home, repo: &str, command: Option<String>, found: Vec<pb::AdoptableWorktree>) -> Result<()> {
    let (count, mut failures) = (found.len(), 0);
    for pb::AdoptableWorktree { path, .. } in found {
        let (worktree, command) = (path.clone(), command.clone());
        let request = pb::AdoptRequest { repo: repo.into(), worktree, command, ..Default::default() };
        match ask(home, request).await {
            Ok(adopted) => drop(say(format_args!("Adopted {path} as {}.", adopted.task_id))),
            Err(error) => {
                warn(format_args!("rove: {error}"));
                failures += 1;
            }
        }
    }
    match failures {
        0 => Ok(()),
        _ => Err(Error::new(Code::PartialFanout, format!("{failures} of {count} were not adopted"))
            .next(["api", "adopt", "--help"])),
    }
}
