//! Stores a checkout's files as a commit, without touching its index or its HEAD.

use tempfile::TempDir;

use super::filters::Filters;
use super::{frozen, lossy_files, trash};
use crate::worktree::prelude::*;

/// Turns off settings that make git trust a cache over the disk, complain about line ends, or write beside the real
/// index.
const NO_CACHES: [&str; 5] = [
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
];

/// Makes git flush each new object to disk before it returns.
const DURABLE: [&str; 2] = ["core.fsync=objects", "core.fsyncMethod=batch"];

/// The folder of copies, beside a frozen index.
pub(super) const FROZEN: &str = "frozen";

pub(super) const AUTHOR_EMAIL: &str = "rove@localhost";
/// How the subjects begin of the commit that holds the files, and of the commit that holds the index.
pub(super) const SALVAGE_SUBJECT: &str = "Salvage ";
pub(super) const STAGED_SUBJECT: &str = "Staged changes";

/// A checkout's index, with no file flagged to be skipped. It is copied before the first change.
pub(super) struct Index {
    repo: Repo,
    copy: Option<TempDir>,
    /// The folder of copies that files are read from in place of the checkout.
    frozen: Option<(PathBuf, Filters)>,
    is_durable: bool,
    /// The output of `ls-files --stage -z`.
    listed: Vec<u8>,
    /// The files that the real index tells git to skip.
    pub(super) flagged: BTreeSet<PathBuf>,
    pub(super) submodules: Vec<PathBuf>,
}

impl Index {
    pub(super) async fn of(repo: &Repo) -> Result<Self> {
        let listed = repo.read("ls-files").args(["-v", "--stage", "-z"]).bytes().await?;
        let flagged = disk::run(repo.root(), move |root| Ok((IndexFlags::parse(root, &listed), listed)));
        let (IndexFlags { assumed, skipped, submodules }, listed) = flagged.await.describe("read the index")?;
        let flagged = assumed.iter().chain(&skipped).cloned().collect();
        let mut index =
            Self { repo: repo.clone(), copy: None, frozen: None, is_durable: false, listed, flagged, submodules };
        index.update(&["--no-assume-unchanged"], assumed).await?;
        index.update(&["--no-skip-worktree"], skipped).await?;
        Ok(index)
    }

    /// A private index with only these lines of `update-index --index-info`.
    pub(super) async fn holding(repo: &Repo, entries: Vec<OsString>) -> Result<Self> {
        let git = repo.git().clone();
        let folder = disk::run(repo.root(), move |_| trash::scratch_folder(&git)).await.describe("make an index")?;
        let index = Self::private(repo, folder);
        let update = super::overlay::not_sparse(index.command("update-index")).args(["-z", "--index-info"]);
        update.input(entries).run().await.map(|()| index)
    }

    /// The frozen index that [`Self::move_to`] put in `folder`. Nothing there is changed.
    pub(super) async fn frozen_in(repo: &Repo, folder: &Path) -> Result<Self> {
        let git = repo.git().clone();
        let copy = disk::run(folder, move |folder| match folder.join(FROZEN).symlink_metadata()?.is_dir() {
            true => copy_index(&folder.join("index"), trash::scratch_folder(&git)?),
            false => Err(ErrorKind::NotADirectory.into()),
        });
        let copy = copy.await.describe("copy the index")?;
        Ok(Self { frozen: Some((folder.join(FROZEN), Filters::of(repo).await?)), ..Self::private(repo, copy) })
    }

    fn private(repo: &Repo, folder: TempDir) -> Self {
        Self {
            repo: repo.clone(),
            copy: Some(folder),
            frozen: None,
            is_durable: false,
            listed: Vec::new(),
            flagged: BTreeSet::new(),
            submodules: Vec::new(),
        }
    }

    /// Flushes new objects to disk. Use it for files that are about to be removed.
    pub(super) fn durable(self) -> Self {
        Self { is_durable: true, ..self }
    }

    /// Copies `paths`, and returns their size. From then on commands see only the copies and a private index.
    pub(super) async fn freeze(&mut self, paths: Vec<PathBuf>, filters: Filters) -> Result<u64> {
        let folder = self.scratch_folder().await?.with_file_name(FROZEN);
        self.frozen = Some((folder.clone(), filters));
        let copied = disk::run(self.repo.root(), move |root| frozen::copy(root, &paths, &folder));
        copied.await.describe("copy the changed files")
    }

    /// Puts a frozen index and its copies in a new `folder`. Blocks.
    pub(super) fn move_to(self, folder: &Path) -> io::Result<()> {
        fs::rename(self.copy.as_ref().ok_or(ErrorKind::NotFound)?.path(), folder)
    }

    /// Whether the stored objects may become the only copy of the files.
    pub(super) fn outlasts_files(&self) -> bool {
        self.is_durable || self.frozen.is_some()
    }

    pub(super) fn repo(&self) -> &Repo {
        &self.repo
    }

    /// The folder that files are read from.
    pub(super) fn files(&self) -> &Path {
        self.frozen.as_ref().map_or(self.repo.root(), |(folder, _)| folder)
    }

    pub(super) fn has_files_in(&self, folder: &Path) -> bool {
        let start = [b"\t", folder.join("").as_os_str().as_bytes()].concat();
        memchr::memmem::find(&self.listed, &start).is_some()
    }

    /// A folder that goes with this index, and that git can write to even in a sandbox.
    pub(super) async fn scratch_folder(&mut self) -> Result<PathBuf> {
        self.make_private().await?;
        Ok(self.copy.iter().map(|copy| copy.path().join("files")).collect())
    }

    pub(super) fn command(&self, subcommand: &'static str) -> Command {
        self.configure(self.repo.read(subcommand))
    }

    /// Like [`Self::command`], for a command that changes the checkout's files.
    pub(super) fn writing_command(&self, subcommand: &'static str) -> Command {
        self.configure(self.repo.write(subcommand))
    }

    fn configure(&self, command: Command) -> Command {
        let settings = NO_CACHES.into_iter().chain(DURABLE.into_iter().filter(|_| self.is_durable));
        let command = settings.fold(command, Command::config);
        let command = match &self.frozen {
            Some((folder, filters)) => {
                // A folder beside the index is already shared with a sandbox, along with the index.
                let is_apart = folder.parent() != self.copy.as_ref().map(TempDir::path);
                let command = if is_apart { command.share_with_sandbox(folder) } else { command };
                filters.run_in(&self.repo, command.work_tree(self.repo.git_dir(), folder))
            }
            None => command,
        };
        match &self.copy {
            Some(copy) => command.env("GIT_INDEX_FILE", copy.path().join("index")),
            None => command,
        }
    }

    async fn update(&mut self, options: &[&str], paths: Vec<PathBuf>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.make_private().await?;
        let update = self.command("update-index").args(options).args(["-z", "--stdin"]);
        let output = update.input(paths).output().await?;
        // For a path that git will not store, such as `.GIT`, git only prints this remark.
        if output.status.success() && !output.stderr.contains("Ignoring path") { Ok(()) } else { Err(output.failure()) }
    }

    pub(super) async fn write_tree(&mut self) -> Result<String> {
        self.make_private().await?;
        self.command("write-tree").arg("--missing-ok").text().await
    }

    /// The sides of a conflict are all in commits, so its file on disk stands in for them.
    async fn write_tree_past_conflicts(&mut self) -> Result<String> {
        let listed = self.command("ls-files").args(["--unmerged", "-z"]).bytes().await?;
        let path_in = |record: &[u8]| Some(path_from(&record[memchr::memchr(b'\t', record)? + 1..]));
        let unmerged: BTreeSet<_> = nul_separated(&listed).filter_map(path_in).collect();
        self.update(&["--add", "--remove", "--replace"], Vec::from_iter(unmerged)).await?;
        self.write_tree().await
    }

    pub(super) async fn make_private(&mut self) -> Result<()> {
        if self.copy.is_none() {
            let (git, file) = (self.repo.git().clone(), self.repo.git_dir().join("index"));
            let copied = disk::run(&file, move |file| copy_index(file, trash::scratch_folder(&git)?));
            self.copy = Some(copied.await.describe("copy the index")?);
        }
        Ok(())
    }
}

fn copy_index(index: &Path, folder: TempDir) -> io::Result<TempDir> {
    let Some(mut index) = rove_os::sandbox::open(index).if_found()? else { return Ok(folder) };
    let written = index.metadata()?.modified()?;
    let mut copy = File::create(folder.path().join("index"))?;
    io::copy(&mut index, &mut copy)?;
    // Git goes by this time to catch a file that changed in the instant that the index was written.
    copy.set_modified(written)?;
    Ok(folder)
}

#[derive(Default)]
struct IndexFlags {
    assumed: Vec<PathBuf>,
    /// Only the files that are on disk. The others are outside a sparse checkout.
    skipped: Vec<PathBuf>,
    submodules: Vec<PathBuf>,
}

impl IndexFlags {
    fn parse(root: &Path, listed: &[u8]) -> Self {
        let mut flagged = Self::default();
        for record in nul_separated(listed) {
            let Some(tab) = memchr::memchr(b'\t', record) else { continue };
            let [tag, b' ', mode @ ..] = &record[..tab] else { continue };
            let path = path_from(&record[tab + 1..]);
            if tag.is_ascii_lowercase() {
                flagged.assumed.push(path.clone());
            }
            if tag.eq_ignore_ascii_case(&b'S') && disk::is_file(&root.join(&path)) {
                flagged.skipped.push(path.clone());
            }
            if mode.starts_with(b"160000") {
                flagged.submodules.push(path);
            }
        }
        flagged
    }
}

/// The trees of a checkout's index and of its files.
pub(super) struct Snapshot {
    /// `None` if git cannot store the index.
    pub(super) staged: Option<String>,
    pub(super) files: String,
}

impl Snapshot {
    /// Reads `paths` from disk, and takes every other file to be as the index has it.
    pub(super) async fn take(mut index: Index, paths: Vec<PathBuf>) -> Result<Self> {
        let staged = match index.write_tree().await {
            Ok(tree) => Some(tree),
            Err(_) => index.write_tree_past_conflicts().await.ok(),
        };
        let sorted = disk::run(index.files(), |root| {
            let own =
                paths.into_iter().filter(|path| !disk::is_checkout(&root.join(path)) || root.join(path).is_symlink());
            let is_behind_link = |path: &Path| {
                path.ancestors().skip(1).any(|above| above != Path::new("") && root.join(above).is_symlink())
            };
            Ok(own.partition(|path| disk::is_file(&root.join(path)) && !is_behind_link(path)))
        });
        let (present, gone): (Vec<_>, _) = sorted.await.describe("look at the changed files")?;
        index.update(&["--force-remove"], gone).await?;
        index.update(&["--add", "--replace"], present.clone()).await?;
        let lossy = lossy_files::store_lossy(&index, &present).await?;
        if !lossy.is_empty() {
            index.command("update-index").args(["-z", "--index-info"]).input(lossy).run().await?;
        }
        Ok(Self { staged, files: index.write_tree().await? })
    }

    pub(super) fn trees(&self) -> impl Iterator<Item = &String> {
        self.staged.iter().chain([&self.files])
    }

    /// A commit of the files on top of HEAD. The index, where it differs, and `also` become further parents.
    pub(super) async fn commit(&self, repo: &Repo, also: &[String]) -> Result<String> {
        self.commit_as(repo, also, &format!("{SALVAGE_SUBJECT}{}", repo.root().display())).await
    }

    pub(super) async fn commit_as(&self, repo: &Repo, also: &[String], message: &str) -> Result<String> {
        let head = repo.tip("HEAD").await?;
        let head_tree = repo.rev_parse("HEAD^{tree}").await?;
        let mut others = BTreeSet::from_iter(also.iter().filter(|commit| Some(*commit) != head.as_ref()).cloned());
        if let Some(staged) = self.staged.as_ref().filter(|tree| **tree != self.files && self.staged != head_tree) {
            others.insert(commit_tree(repo, staged, head.as_slice(), STAGED_SUBJECT).await?);
        }
        let parents: Vec<_> = head.into_iter().chain(others).collect();
        commit_tree(repo, &self.files, &parents, message).await
    }
}

/// In Rove's name and unsigned, so that it works where git has not been set up.
pub(super) async fn commit_tree(repo: &Repo, tree: &str, parents: &[String], message: &str) -> Result<String> {
    commit_command(repo, tree, parents, message).text().await
}

pub(super) fn commit_command(repo: &Repo, tree: &str, parents: &[String], message: &str) -> Command {
    let command = repo.write("commit-tree").args(["--no-gpg-sign", "-m", message]);
    let command = command.env("GIT_AUTHOR_NAME", "Rove").env("GIT_AUTHOR_EMAIL", AUTHOR_EMAIL);
    let command = command.env("GIT_COMMITTER_NAME", "Rove").env("GIT_COMMITTER_EMAIL", AUTHOR_EMAIL);
    parents.iter().fold(command, |command, parent| command.args(["-p", parent])).arg(tree)
}
