//! Adding and removing plugins.

use std::fs::TryLockError;
use std::path::{self};

use rove_proto::repo_id;
use rove_runtime::plugin::{self, Manifest, Plugin};
use tokio::process::Command;

use super::{launch, registry, show};
use crate::commands::prelude::*;
use crate::support::output::agrees;

const CHECKOUT: &str = "checkout";
/// Where a clone waits until its id is known. No id begins with a dot.
const INCOMING: &str = ".incoming";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// `kanban`, `issues`, a git repository's URL or path, or OWNER/REPO on GitHub.
    pub(super) source: String,
    /// The branch or tag, if not the default one.
    #[arg(long = "ref", value_name = "REF")]
    pub(super) git_ref: Option<String>,
    /// The plugin's folder in the repository, if it is not at the top.
    #[arg(long, value_name = "PATH")]
    pub(super) folder: Option<PathBuf>,
    /// Do not ask first.
    #[arg(long, short)]
    yes: bool,
}

/// The plugin is recorded last, so an install that fails or is killed has installed nothing.
pub(super) async fn clone(home: &Home, args: Args) -> Result<()> {
    let _lock = lock_plugins(home).await?;
    let incoming = plugin::folder(home, INCOMING);
    discard(&incoming).await?;
    let outcome = clone_through(&incoming, home, args).await;
    outcome.and(discard(&incoming).await)
}

async fn clone_through(incoming: &Path, home: &Home, Args { source, git_ref, folder, yes }: Args) -> Result<()> {
    let source = blocking(move || locate(&source)).await?;
    fetch(&source, git_ref.as_deref(), incoming).await?;
    let top = incoming.to_owned();
    let (folder, manifest) = blocking(move || read_inside(&top, &folder.unwrap_or_default())).await?;
    let (id, checkout) = (manifest.id.clone(), plugin::folder(home, &manifest.id).join(CHECKOUT));
    check_free(home, &id).await?;
    show::commands(&manifest);
    if !yes {
        blocking(confirm).await?;
    }

    let root = checkout.join(folder).components().collect();
    let new = new_plugin(home, manifest, root, Some(source)).await?;
    discard(&checkout).await?;
    // It is built where it will stay, since builds write their own path into what they make.
    tokio::fs::rename(incoming, &checkout).await.describe(format_args!("create {}", checkout.display()))?;
    let finish = async {
        launch::build(home, &new).await?;
        registry::add(home, &new).await
    };
    if let Err(failure) = finish.await {
        return Err(discard(&checkout).await.err().unwrap_or(failure.hint("Nothing was installed.")));
    }
    say(format_args!("Installed {id}."));
    Ok(())
}

pub(super) async fn link(home: &Home, path: PathBuf) -> Result<()> {
    let _lock = lock_plugins(home).await?;
    let ours = plugin::folder(home, "");
    let read = move || {
        let root =
            path.canonicalize().map_err(|cause| plugin::bad(format!("cannot use {}: {cause}", path.display())))?;
        if ours.canonicalize().is_ok_and(|ours| root.starts_with(ours)) {
            return Err(plugin::bad(format!("{} is Rove's to remove; link a copy of it", root.display())));
        }
        Ok((Manifest::read(&root)?, root))
    };
    let (manifest, root) = blocking(read).await?;
    let id = manifest.id.clone();
    if registry::all(home).await?.get(&id).is_none_or(|entry| entry.root != root) {
        check_free(home, &id).await?;
        show::commands(&manifest);
        registry::add(home, &new_plugin(home, manifest, root, None).await?).await?;
    } else {
        show::commands(&manifest);
        registry::change(home, &id, |entry| entry.enabled = true).await?;
    }
    say(format_args!("Linked {id}."));
    Ok(())
}

pub(super) async fn remove(home: &Home, id: &str) -> Result<()> {
    let _lock = lock_plugins(home).await?;
    let (entry, own) = (registry::remove(home, id).await?, plugin::folder(home, id));
    if entry.source.is_some() {
        discard(&own.join(CHECKOUT)).await?;
        say(format_args!("Uninstalled {id}."));
    } else {
        say(format_args!("Unlinked {id}. {} stays.", entry.root.display()));
    }
    say(format_args!("Its settings, config, state and log stay in {}.", own.display()));
    Ok(())
}

async fn lock_plugins(home: &Home) -> Result<File> {
    let (home, all) = (home.clone(), plugin::folder(home, ""));
    blocking(move || {
        let lock = home.prepare().and_then(|()| fs::create_dir_all(&all)).and_then(|()| File::open(&all));
        let lock = lock.describe(format_args!("create {}", all.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(plugin::bad("another plugin is being installed or removed")),
            taken => taken.describe(format_args!("lock {}", all.display())).map(|()| lock),
        }
    })
    .await
}

async fn check_free(home: &Home, id: &str) -> Result<()> {
    let Some(entry) = registry::all(home).await?.remove(id) else { return Ok(()) };
    let message = format!("there is a plugin {id} already, in {}", entry.root.display());
    Err(plugin::bad(message).next(["plugin", "uninstall", id]))
}

async fn new_plugin(home: &Home, manifest: Manifest, root: PathBuf, source: Option<String>) -> Result<Plugin> {
    let home = home.clone();
    blocking(move || {
        registry::prepare(&home, &manifest.id)?;
        Ok(Plugin { entry: registry::fresh_entry(&home, &manifest.id, root, source)?, manifest })
    })
    .await
}

/// What to give `git clone`. Blocks.
fn locate(source: &str) -> Result<String> {
    if Path::new(source).exists() {
        return Ok(path::absolute(source).describe(format_args!("find {source}"))?.to_string_lossy().into_owned());
    }
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    match source.split_once('/') {
        _ if source.contains(':') => Ok(repo_id::without_credentials(source)),
        Some((owner, repo)) if is_name(owner) && is_name(repo) => Ok(format!("https://github.com/{source}")),
        _ => Err(plugin::bad(format!("{source:?} is not a built-in plugin, a folder, a URL or OWNER/REPO"))),
    }
}

async fn fetch(source: &str, git_ref: Option<&str>, into: &Path) -> Result<()> {
    let mut git = Command::new("git");
    // A git hook that installs a plugin has these set for its own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.args(["clone", "--quiet", "--no-local", "--depth=1"]).args(git_ref.map(|name| format!("--branch={name}")));
    let output = git.args(["--", source]).arg(into).output().await.describe("run git")?;
    if output.status.success() {
        return Ok(());
    }
    let why = printable(String::from_utf8_lossy(&output.stderr).trim());
    Err(plugin::bad(format!("cannot clone {source}: {why}")).hint("For a plain folder, use `rove plugin link`."))
}

/// The manifest in a folder of a clone, and that folder's plain path from the top. Blocks.
fn read_inside(top: &Path, folder: &Path) -> Result<(PathBuf, Manifest)> {
    let top = top.canonicalize().describe("find the clone")?;
    let plain = top.join(folder).canonicalize().ok().and_then(|it| Some(it.strip_prefix(&top).ok()?.to_owned()));
    let plain = plain.ok_or_else(|| plugin::bad(format!("the repository has no folder {}", folder.display())))?;
    Ok((plain.clone(), Manifest::read(&top.join(plain))?))
}

fn confirm() -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(Error::new(Code::MissingFlag, "a plugin runs as you; add --yes if you trust this one"));
    }
    let is_wanted = agrees("It will run as you, with all your access. Install it?")?;
    if is_wanted { Ok(()) } else { Err(plugin::bad("nothing was installed")) }
}

async fn discard(folder: &Path) -> Result<()> {
    tokio::fs::remove_dir_all(folder).await.if_found().map(drop).describe(format_args!("remove {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::locate;

    #[test]
    fn a_source_is_a_folder_a_url_without_its_password_or_a_name_on_github() {
        assert_eq!(locate("/").unwrap(), "/");
        assert_eq!(locate("https://me:secret@example.com/a.git").unwrap(), "https://example.com/a.git");
        assert_eq!(locate("some-one/plugin.js").unwrap(), "https://github.com/some-one/plugin.js");
        for typo in ["kanbam", "./gone", "/no/such", "a/b/c", ""] {
            assert!(locate(typo).is_err(), "{typo}");
        }
    }
}
