//! Creates a sandbox's private clone, exports its commits, and removes it.
//!
//! Once anything has run in the sandbox, only a git inside the same sandbox reads the clone. Commits come out as a
//! pack, which holds no settings and no hooks.

use rove_os::sandbox::{Layout, SandboxDir, inside};

use super::inventory::{Inventory, commits, unreadable};
use super::remove::{Salvager, WorktreeState};
use super::{Checkout, entry, salvage, trash};
use crate::repo::Excerpt;
use crate::worktree::prelude::*;

/// The contents of `work/.git`. Outside the sandbox, git fails on it with an error that says what to do.
const DEAD_END: &str = "gitdir: /dev/null/this is a sandbox; see `rove api export-branch`\n";
/// Makes git refuse malformed objects, such as a tree with a `.git` in it.
const UNTRUSTED_PACK: [&str; 2] = ["--strict", "--max-input-size=2147483648"];
const MAX_BORROWED: usize = 8;
const MAX_OTHER_TIPS: usize = 100;

/// Also makes the branch in the repository, which reserves its name and keeps the objects that the clone borrows.
pub async fn cut(
    repo: &Repo,
    checkout: &Checkout,
    sandbox_dir: &SandboxDir,
    new_branch: bool,
    hidden: Vec<PathBuf>,
) -> Result<()> {
    let Checkout { branch, base_commit, .. } = checkout;
    if new_branch {
        let _guard = repo.lock(Lock::Worktrees).await;
        repo.write("branch").args(["--no-track", "--", branch, base_commit]).run().await?;
    } else {
        super::cut::ensure_branch(repo, branch).await?;
    }
    fail_point!("sandbox.branched");
    let filled = fill(repo, checkout, sandbox_dir, hidden).await;
    if filled.is_err() {
        undo_cut(repo, checkout, sandbox_dir, new_branch).await?;
    }
    filled
}

async fn fill(repo: &Repo, checkout: &Checkout, sandbox_dir: &SandboxDir, hidden: Vec<PathBuf>) -> Result<()> {
    let tip = repo.branch_tip(&checkout.branch).await?.ok_or_else(|| repo.missing_branch(&checkout.branch))?;
    fill_with(repo, checkout, sandbox_dir, hidden, &tip, "HEAD").await
}

/// Makes the clone with its branch at `tip`, and with the files of `tree`.
pub(super) async fn fill_with(
    repo: &Repo,
    checkout: &Checkout,
    sandbox_dir: &SandboxDir,
    hidden: Vec<PathBuf>,
    tip: &str,
    tree: &str,
) -> Result<()> {
    let identity = repo.read("config").args(["--get-regexp", r"^user\.(name|email)$"]).optional_text();
    let (identity, ignore_file) = tokio::try_join!(identity, repo.users_ignore_file())?;
    let tip = tip.to_owned();
    let (own, checkout, common_dir) = (sandbox_dir.clone(), checkout.clone(), repo.common_dir().to_owned());
    let lay_out = move || {
        let layout = Layout { borrowed: object_folders(common_dir.join("objects")), hidden, moved_to: None };
        write_clone(&own, &checkout, &tip, &common_dir, &identity.unwrap_or_default())?;
        write_ignore_rules(&own, ignore_file.into_iter().chain([common_dir.join("info/exclude")]))?;
        layout.save(&own)
    };
    blocking(move || lay_out().describe("make the sandbox")).await?;
    // Nothing has run in the sandbox yet, so this git can run outside. Like git inside, it has none of the user's
    // filters.
    let checking_out = repo.write("read-tree").args(["--reset", "-u", tree]).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let checking_out = checking_out.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", sandbox_dir.git_dir());
    checking_out.env("GIT_WORK_TREE", sandbox_dir.work()).run().await
}

/// The object folder `own`, and the folders that it borrows from in turn.
fn object_folders(own: PathBuf) -> Vec<PathBuf> {
    let (mut folders, mut next) = (vec![own], 0);
    while let Some(folder) = folders.get(next).filter(|_| next < MAX_BORROWED).cloned() {
        let listed = fs::read_to_string(folder.join("info/alternates")).unwrap_or_default();
        let named = listed.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        folders.extend(named.flat_map(|line| folder.join(line).canonicalize()));
        next += 1;
    }
    folders
}

/// Writes the clone by hand, because `git clone` would take four processes and copy every ref.
fn write_clone(
    sandbox_dir: &SandboxDir,
    checkout: &Checkout,
    tip: &str,
    source: &Path,
    identity: &str,
) -> io::Result<()> {
    let (git_dir, line) = (sandbox_dir.git_dir(), |text: &str| format!("{text}\n"));
    let setting = |key: &str, otherwise| {
        let value = identity.lines().rev().find_map(|line| line.strip_prefix(key)).unwrap_or(otherwise);
        format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
    };
    let (name, email) = (setting("user.name ", "Rove"), setting("user.email ", "rove@localhost"));
    let format = if tip.len() == 64 { "1\n[extensions]\nobjectFormat = sha256" } else { "0" };
    let config =
        format!("[core]\nbare = false\nrepositoryFormatVersion = {format}\n[user]\nname = {name}\nemail = {email}");
    let mut files = vec![
        (git_dir.join("config"), line(&config)),
        (git_dir.join("HEAD"), format!("ref: refs/heads/{}\n", checkout.branch)),
        (git_dir.join("refs/heads").join(&checkout.branch), line(tip)),
        (git_dir.join("objects/info/alternates"), line(&source.join("objects").to_string_lossy())),
        (sandbox_dir.git_link(), format!("gitdir: {}\n", git_dir.display())),
        (sandbox_dir.work().join(".git"), DEAD_END.to_owned()),
    ];
    files.extend(base_ref(checkout).map(|name| (git_dir.join(name), line(&checkout.base_commit))));
    files.extend(fs::read_to_string(source.join("shallow")).map(|text| (git_dir.join("shallow"), text)));
    for (file, text) in files {
        fs::create_dir_all(file.parent().unwrap_or(&file))?;
        fs::write(file, text)?;
    }
    let bin = sandbox_dir.kit().bin();
    // The home and the link are still there in a sandbox that is being made again.
    if fs::create_dir(sandbox_dir.home()).is_ok() {
        fs::create_dir_all(&bin)?;
        std::os::unix::fs::symlink(inside::PROGRAM, bin.join("rove"))?;
    }
    Ok(())
}

/// Copies the ignore rules that no commit has. As in git, a later file's rules take precedence.
fn write_ignore_rules(sandbox_dir: &SandboxDir, files: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    let without_bom = |rules: Vec<u8>| rules.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&rules).to_vec();
    let rules: Vec<_> = files.flat_map(fs::read).map(without_bom).chain([Vec::new()]).collect();
    fs::create_dir_all(sandbox_dir.git_dir().join("info"))?;
    fs::write(sandbox_dir.git_dir().join("info/exclude"), rules.join(&b'\n'))
}

/// The ref that gives the base the same name inside the sandbox.
fn base_ref(checkout: &Checkout) -> Option<String> {
    let name = &checkout.base_ref;
    let full = if name.starts_with("refs/") { name.clone() } else { format!("refs/remotes/{name}") };
    (*name != checkout.base_commit).then_some(full)
}

/// The prefix of the refs that keep the later bases which a clone has borrowed, whatever becomes of their branch.
fn borrowed_refs(sandbox_dir: &SandboxDir) -> String {
    format!("refs/rove/borrowed/{}/", sandbox_dir.task())
}

/// Tells the clone where the base now stands.
pub(super) async fn move_base(repo: &Repo, clone: &Repo, checkout: &Checkout, commit: &str) -> Result<()> {
    let Some(sandbox_dir) = checkout.sandbox_dir() else { return Ok(()) };
    repo.write("update-ref").args(["--", &format!("{}{commit}", borrowed_refs(&sandbox_dir)), commit]).run().await?;
    let Some(name) = base_ref(checkout) else { return Ok(()) };
    clone.write("update-ref").args(["--", &name, commit]).run().await
}

/// Undoes a cut that did not finish. Safe to repeat.
pub(super) async fn undo_cut(
    repo: &Repo,
    checkout: &Checkout,
    sandbox_dir: &SandboxDir,
    new_branch: bool,
) -> Result<()> {
    let Checkout { branch, base_commit, .. } = checkout;
    if new_branch {
        disk::remove(sandbox_dir.root()).await?;
    } else {
        disk::remove(&sandbox_dir.work()).await?;
        disk::remove(&sandbox_dir.git_dir()).await?;
    }
    if new_branch && repo.branch_tip(branch).await?.as_ref() == Some(base_commit) {
        repo.write("update-ref").args(["-d", "--", &format!("refs/heads/{branch}"), base_commit]).run().await?;
    }
    Ok(())
}

pub(super) async fn export_commit(repo: &Repo, clone: &Repo, checkout: &Checkout, commit: &str) -> Result<()> {
    if repo.has_history_of(commit).await? {
        return Ok(());
    }
    let haves = repo.branch_tip(&checkout.branch).await?.into_iter().chain([checkout.base_commit.clone()]).collect();
    let mut failure = None;
    let pack = clone.clone().read_pack(commit.to_owned(), haves);
    let chunks = tokio_stream::StreamExt::map_while(pack, |chunk| chunk.map_err(|cause| failure = Some(cause)).ok());
    let written = repo.write_pack_with(&UNTRUSTED_PACK, commit, chunks.boxed()).await;
    failure.map_or(written, Err)
}

/// Moves the repository's branch forward to the clone's, and returns that commit.
pub async fn export(repo: &Repo, checkout: &Checkout) -> Result<String> {
    let clone = checkout.open(repo).await?;
    let branch = &checkout.branch;
    let tip = clone.branch_tip(branch).await?.ok_or_else(|| clone.missing_branch(branch))?;
    let before = repo.branch_tip(branch).await?;
    if before.as_ref() == Some(&tip) {
        return Ok(tip);
    }
    export_commit(repo, &clone, checkout, &tip).await?;
    let _guard = repo.lock(Lock::Worktrees).await;
    let refuse = |why: String| Error::new(Code::ExportRefused, why).with(|error| error.branch = Some(branch.clone()));
    if let Some(holder) = entry::checkout_on(repo, branch).await? {
        return Err(refuse(format!("{branch} is checked out in {holder}")));
    }
    // A branch that still stands at the base holds nobody's work.
    if let Some(before) = before.as_ref().filter(|before| **before != checkout.base_commit)
        && repo.ahead_behind(&tip, before).await?.1 > 0
    {
        let refusal = refuse(format!("{branch} is at {before} in the repository, which the sandbox's {tip} lacks"));
        let hint = format!("Have the sandbox run `git merge {before}`, or rename the repository's branch.");
        return Err(refusal.hint(hint));
    }
    let name = format!("refs/heads/{branch}");
    repo.write("update-ref").args(["--", &name, &tip, &before.unwrap_or_default()]).run().await.map(|()| tip)
}

pub async fn commit(clone: &Repo, message: &str) -> Result<()> {
    clone.write("commit").args(["--quiet", "--no-gpg-sign", "--allow-empty", "--message", message]).run().await
}

pub(super) async fn inventory(git: &Git, checkout: &Checkout) -> Result<Inventory> {
    let mut inventory = Inventory::take(&Repo::open(git, &checkout.path).await?, checkout).await?;
    // The clone's own commits are all exported anyway.
    inventory.own.commits.clear();
    // Large files are moved rather than stored, because they would fill the user's repository, which has no size limit.
    let changed = std::mem::take(&mut inventory.own.to_store);
    let sorted = disk::run(&checkout.path, |root| Ok(super::checkpoint::split_by_size(root, changed)));
    let (fitting, too_large) = sorted.await.describe("look at the changed files")?;
    inventory.own.to_store = fitting;
    inventory.own.ignored.extend(too_large);
    Ok(inventory)
}

/// Exports every commit, and saves the other work as for a worktree. The scratch home stays. Safe to repeat.
pub(super) async fn remove(
    salvager: &mut Salvager<'_>,
    sandbox_dir: &SandboxDir,
    contents: &WorktreeState,
    force: bool,
) -> Result<()> {
    let (git, checkout) = (salvager.git, salvager.checkout);
    // While this folder exists, the clone's commits are known to have been exported.
    let removing = sandbox_dir.root().join("removing");
    let saved = match contents {
        WorktreeState::Read(inventory) => save(salvager, sandbox_dir, inventory).await,
        WorktreeState::Unreadable(cause) => Err(cause.clone()),
        WorktreeState::Vanished if disk::check(&removing, Path::exists).await => Ok(()),
        WorktreeState::Vanished if disk::check(&sandbox_dir.git_dir(), disk::is_vacant).await => Ok(()),
        WorktreeState::Vanished => {
            salvager.keep_folder(&sandbox_dir.git_dir(), salvage::folder_beside(sandbox_dir.root())).await.map(drop)
        }
    };
    if let Err(cause) = saved {
        if !force {
            return Err(unreadable(&checkout.path, &cause));
        }
        tracing::warn!(path = %checkout.path.display(), "keeping all of it: {cause}");
        for folder in [sandbox_dir.git_dir(), sandbox_dir.work()] {
            if !disk::check(&folder, disk::is_vacant).await {
                salvager.keep_folder(&folder, salvage::folder_beside(sandbox_dir.root())).await?;
            }
        }
        return Ok(());
    }
    if matches!(contents, WorktreeState::Read(_)) {
        fail_point!("sandbox.rescued");
        tokio::fs::rename(&checkout.path, &removing).await.describe(format!("remove {}", checkout.path.display()))?;
    }
    trash::discard(git, &sandbox_dir.git_dir()).await?;
    salvager.removal.residue = trash::discard(git, &removing).await?;
    // The repository itself may be gone.
    if let Ok(repo) = Repo::open(git, &checkout.repo).await {
        for commit in repo.names_under(&borrowed_refs(sandbox_dir)).await? {
            let name = format!("{}{commit}", borrowed_refs(sandbox_dir));
            repo.write("update-ref").args(["-d", "--", &name]).run().await?;
        }
    }
    Ok(())
}

async fn save(salvager: &mut Salvager<'_>, sandbox_dir: &SandboxDir, inventory: &Inventory) -> Result<()> {
    let (checkout, clone) = (salvager.checkout, &inventory.own.repo);
    let repo = Repo::open(salvager.git, &checkout.repo).await?;
    if !inventory.unused_modules.is_empty() || inventory.submodules().iter().any(|nested| nested.has_work_for_git()) {
        return Err(Error::internal("a submodule has work of its own"));
    }
    let exported = export(&repo, checkout).await;
    if let Some(cause) = exported.err().filter(|it| !matches!(it.code(), Code::ExportRefused | Code::MissingRef)) {
        return Err(cause);
    }

    let list = || clone.read("rev-list").arg("--ignore-missing");
    let lasting = ["--no-walk", "HEAD", "--branches", "--tags", "--glob=refs/rove/salvage", "--"];
    let mut tips = list().args(lasting).lines().await?;
    tips.extend(list().args(["--walk-reflogs", "refs/stash", "--"]).lines().await?);
    tips.extend(commits::autostashes(clone).await);
    let logged =
        commits::unreachable_from(salvager.git, clone.git_dir(), &[&["HEAD"], &commits::LASTING_REFS[..]].concat())
            .await?;
    tips.extend(salvage::join(clone, &logged).await?);
    if inventory.own.has_work_for_git() {
        tips.insert(0, salvage::commit_files(&inventory.own, &[]).await?);
    }
    if tips.len() > MAX_OTHER_TIPS {
        return Err(Error::internal(format!("it has over {MAX_OTHER_TIPS} branches, tags and stashes")));
    }
    for tip in tips {
        export_commit(&repo, clone, checkout, &tip).await?;
        let unheld = repo.read("rev-list").args(["-1", &tip, "--not"]).args(commits::LASTING_REFS).arg("--");
        if !unheld.text().await?.is_empty() {
            salvager.keep_commit(&repo, &tip).await?;
        }
    }
    salvager.keep_files(inventory, salvage::folder_beside(sandbox_dir.root())).await
}

/// Deletes what is left of a sandbox once its task has gone.
pub async fn forget(sandbox_dir: &SandboxDir) -> Result<()> {
    disk::remove(sandbox_dir.root()).await
}

/// The start of the changes from `base` to `tip`, as `git apply` takes them.
pub async fn patch(repo: &Repo, base: &str, tip: &str, most_bytes: usize) -> Result<Excerpt> {
    repo.read("diff").args(super::diff::PLAIN_PATCH).args(["--binary", base, tip, "--"]).at_most(most_bytes).await
}
