use rustix::fs::{FlockOperation, fcntl_lock};

use crate::commands::daemon;
use crate::commands::prelude::*;
use crate::support::output::agrees;

/// What the daemons remember of tasks and terminals.
const RECORDS: [&str; 7] = ["hub.db", "hub.db-wal", "hub.db-shm", "node.db", "node.db-wal", "node.db-shm", "pty-exits"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also start again with no tasks. Their records are moved to ~/.rove/reset, and the settings stay.
    #[arg(long)]
    hard: bool,
    /// Do not ask first.
    #[arg(long, short)]
    yes: bool,
}

pub(crate) async fn run(home: &Home, Args { hard, yes }: Args) -> Result<()> {
    if !yes {
        blocking(move || confirm(hard)).await?;
    }
    let was_running = daemon::stop(home, true).await?;
    say(if was_running { "Stopped the daemons and their terminals." } else { "Nothing was running." });
    if hard {
        let own = home.clone();
        match blocking(move || set_records_aside(&own).describe("set the records aside")).await? {
            None => say("There were no records."),
            Some(folder) => say(format_args!(
                "The records are now in {}\nNo worktree was touched. `rove adopt` makes tasks of them again.\n\
                 To undo this instead, run `rove reset --hard`, and move what that folder holds into {}",
                folder.display(),
                home.state("").display()
            )),
        };
    }
    Ok(())
}

fn confirm(hard: bool) -> Result<()> {
    let effect =
        format!("ends every engine on this machine{}", if hard { ", and sets all its tasks aside" } else { "" });
    if !io::stdin().is_terminal() {
        return Err(Error::new(Code::MissingFlag, format!("reset {effect}; add --yes if that is what you want")));
    }
    let is_wanted = agrees(format_args!("This {effect}. Worktrees and branches stay. Go on?"))?;
    if is_wanted { Ok(()) } else { Err(Error::internal("nothing was reset")) }
}

/// Returns the folder that the records were moved to, if there were any.
fn set_records_aside(home: &Home) -> io::Result<Option<PathBuf>> {
    let present: Vec<_> = RECORDS.into_iter().filter(|name| home.state(name).exists()).collect();
    if present.is_empty() {
        return Ok(None);
    }
    // The locks keep any caller, here or on another machine, from starting a daemon on half a store.
    let _locks = [hold(home, "hub.lock")?, hold(home, "node.lock")?, hold(home, "pty.lock")?];
    let folder = home.state("reset").join(time::iso(time::now()).replace(':', "-"));
    fs::create_dir_all(&folder)?;
    for name in present {
        fs::rename(home.state(name), folder.join(name)).if_found()?;
    }
    Ok(Some(folder))
}

fn hold(home: &Home, name: &str) -> io::Result<File> {
    let lock = File::options().create(true).append(true).open(home.state(name))?;
    let restarted =
        |_| io::Error::other("a daemon has started again, perhaps for another machine's hub; try once more");
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).map_err(restarted)?;
    Ok(lock)
}
