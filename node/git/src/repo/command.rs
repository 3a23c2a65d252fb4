//! Builds and runs `git` commands.

use std::fmt;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::OnceLock;

use rove_proto::pb::Cause;
use rove_runtime::prelude::*;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::running::Running;

/// How much of the end of stderr is kept. A hook prints its reason last.
const MAX_STDERR_BYTES: usize = 16 * 1024;
/// A hook may leave a process behind that keeps stderr open for good.
const STDERR_GRACE: Duration = Duration::from_millis(250);

/// The `git` program, and the environment that it runs in.
#[derive(Clone)]
pub struct Git {
    pub(super) env: Arc<BTreeMap<OsString, OsString>>,
    pub(super) write_lock: PathBuf,
    pub(super) program: Arc<OnceLock<PathBuf>>,
    pub(super) runs_hooks: bool,
}

impl Git {
    /// Commands that write hold a lock on the file `write_lock` while they run; see [`super::wait_for_orphans`].
    pub fn new(env: Arc<BTreeMap<OsString, OsString>>, write_lock: PathBuf) -> Self {
        Self { env, write_lock, program: Arc::default(), runs_hooks: true }
    }

    /// A path in the node's state folder, which also holds the write lock.
    pub fn state(&self, name: &str) -> PathBuf {
        self.write_lock.with_file_name(name)
    }

    /// Use this to put a sandbox's commits into a checkout, because they may bring hooks or scripts that hooks run.
    pub fn without_hooks(&self) -> Self {
        Self { runs_hooks: false, ..self.clone() }
    }

    /// A command that changes nothing. It is killed when its future is dropped.
    pub fn read(&self, dir: &Path, subcommand: &'static str) -> Command {
        self.command(dir, CommandKind::Read, subcommand).env("GIT_OPTIONAL_LOCKS", "0")
    }

    /// A command that changes the repository. It is never killed.
    pub fn write(&self, dir: &Path, subcommand: &'static str) -> Command {
        self.command(dir, CommandKind::Write, subcommand)
    }

    /// Runs the hook `name`, found at `file`, the way git would.
    pub fn hook(&self, dir: &Path, name: &'static str, file: &Path) -> Command {
        // Through a shell, because git also accepts a script that has no `#!` line.
        let script = r#"GIT_EXEC_PATH=$(git --exec-path); PATH=$GIT_EXEC_PATH:$PATH; export GIT_EXEC_PATH; "$@" >&2"#;
        self.command(dir, CommandKind::Hook, name).args(["-c", script, "sh"]).arg(file)
    }

    fn command(&self, dir: &Path, kind: CommandKind, name: &'static str) -> Command {
        Command {
            git: self.clone(),
            kind,
            name,
            dir: dir.to_owned(),
            searches_parents: false,
            options: Vec::new(),
            args: Vec::new(),
            env: Vec::new(),
            lent: None,
            input: None,
        }
    }
}

/// Leaves out the environment, which may hold secrets.
impl fmt::Debug for Git {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Git").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CommandKind {
    Read,
    Write,
    Hook,
}

#[must_use]
pub struct Command {
    pub(super) git: Git,
    pub(super) kind: CommandKind,
    pub(super) name: &'static str,
    pub(super) dir: PathBuf,
    pub(super) searches_parents: bool,
    pub(super) options: Vec<OsString>,
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(&'static str, OsString)>,
    pub(super) lent: Option<PathBuf>,
    input: Option<Vec<u8>>,
}

impl Command {
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Overrides a setting, given as `key=value`.
    pub fn config(mut self, setting: &str) -> Self {
        self.options.extend(["-c".into(), setting.into()]);
        self
    }

    /// Makes git treat `folder` as the checkout of `git_dir`.
    pub(crate) fn work_tree(mut self, git_dir: &Path, folder: &Path) -> Self {
        self.options.extend(["-C".into(), folder.into()]);
        self.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", folder)
    }

    /// Lets git use `folder` even in a sandbox. The sandbox must not be able to replace that path with a link.
    pub(crate) fn share_with_sandbox(mut self, folder: &Path) -> Self {
        self.lent = Some(folder.to_owned());
        self
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().to_owned()));
        self
    }

    /// Feeds `records` to stdin, each ended by a NUL. The process then holds no write lock, so use this only for quick
    /// plumbing.
    pub fn input(mut self, records: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let input = self.input.get_or_insert_default();
        for record in records {
            input.extend(record.as_ref().as_bytes());
            input.push(0);
        }
        self
    }

    /// Lets git look for the repository in the folders above.
    pub(super) fn search_parents(mut self) -> Self {
        self.searches_parents = true;
        self
    }

    pub async fn run(self) -> Result<()> {
        self.bytes().await.map(drop)
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        let output = self.output().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(output.failure()) }
    }

    /// Stdout, without its last newline.
    pub async fn text(self) -> Result<String> {
        self.bytes().await.map(|stdout| text_from(&stdout))
    }

    pub async fn lines(self) -> Result<Vec<String>> {
        Ok(self.text().await?.lines().map(str::to_owned).collect())
    }

    /// The paths that a command prints with `-z`.
    pub(crate) async fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(nul_separated(&self.bytes().await?).map(path_from).collect())
    }

    /// Like [`Self::text`], for commands that exit with 1 when there is no answer.
    pub async fn optional_text(self) -> Result<Option<String>> {
        let output = self.output().await?;
        match output.status.code() {
            Some(0) => Ok(Some(text_from(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(output.failure()),
        }
    }

    /// Fails only when the command could not be run at all.
    pub async fn output(mut self) -> Result<Output> {
        let label = match self.kind {
            CommandKind::Hook => format!("the {} hook", self.name),
            CommandKind::Read | CommandKind::Write => format!("git {}", self.name),
        };
        let context = format!("cannot run {label} in {}", self.dir.display());
        let cannot_run = |cause| Error::new(Code::GitCommandFailed, format!("{context}: {cause}"));

        let input = self.input.take();
        let has_input = input.is_some();
        let (child, guard) = blocking(move || Ok(self.spawn(has_input))).await?.map_err(cannot_run)?;
        let (status, stdout, stderr) = communicate(child, input).await.map_err(cannot_run)?;
        if let Some(guard) = guard {
            guard.release();
        }
        Ok(Output { label, status, stdout, stderr: String::from_utf8_lossy(&stderr).trim().to_owned() })
    }

    /// Starts a command whose input or output has to be streamed.
    pub(super) async fn start(self, has_input: bool) -> Result<Running> {
        let label = format!("git {}", self.name);
        let started = blocking(move || Ok(self.spawn(has_input))).await?;
        let (child, guard) =
            started.map_err(|cause| Error::new(Code::GitCommandFailed, format!("cannot run {label}: {cause}")))?;
        Ok(Running { label, child, guard })
    }
}

pub struct Output {
    label: String,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    pub fn failure(&self) -> Error {
        let words = [self.stderr.clone(), text_from(&self.stdout)].into_iter().find(|words| !words.is_empty());
        let words = words.unwrap_or_else(|| self.status.to_string());
        Error::new(Code::GitCommandFailed, format!("{} failed: {words}", self.label))
            .caused_by(Cause::in_git_output(&words))
    }
}

/// Feeds and drains the child's pipes together, so that neither side waits on a full one.
async fn communicate(mut child: Child, input: Option<Vec<u8>>) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut out, err) = out.zip(err).ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let status = {
        let feed = async {
            if let Some((mut stdin, input)) = stdin.zip(input) {
                // If git stops reading, its exit status says why.
                let _ = stdin.write_all(&input).await;
            }
            Ok(())
        };
        let mut finished = pin!(async { tokio::try_join!(child.wait(), out.read_to_end(&mut stdout), feed) });
        let mut drained = pin!(read_tail(err, &mut stderr));
        tokio::select! {
            () = &mut drained => finished.await?.0,
            result = &mut finished => {
                let _ = timeout(STDERR_GRACE, drained).await;
                result?.0
            }
        }
    };
    Ok((status, stdout, stderr))
}

async fn read_tail(mut pipe: impl AsyncRead + Unpin, tail: &mut Vec<u8>) {
    while let Ok(1..) = pipe.read_buf(tail).await {
        tail.drain(..tail.len().saturating_sub(MAX_STDERR_BYTES));
    }
}

fn text_from(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout.strip_suffix(b"\n").unwrap_or(stdout)).into_owned()
}

/// The records that `-z` prints.
pub fn nul_separated(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
