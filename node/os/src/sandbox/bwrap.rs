//! Builds the bubblewrap command line that runs a program in a sandbox.

use rove_runtime::prelude::*;

use super::SandboxDir;

const SYSTEM_FOLDERS: [&str; 8] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];
/// Prefixes of the names in `/etc` that a sandbox may read. The rest may hold keys and passwords.
const PUBLIC_ETC: [&str; 17] = [
    "alternatives",
    "ca-certificates",
    "fonts",
    "group",
    "hosts",
    "java",
    "ld.so.",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "protocols",
    "python",
    "services",
    "terminfo",
    "timezone",
];
const CERTIFICATES: [&str; 5] =
    ["/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];
const ISOLATION: [&str; 7] =
    ["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox"];
/// Joins the control groups listed before `--`, and stays as bubblewrap's parent. Otherwise the kernel would take the
/// thread that started bubblewrap for the parent, and a daemon's threads come and go.
const PARENT_SCRIPT: &str = r#"until [ "$1" = -- ]; do echo $$ >"$1" || exit 125; shift; done; shift; "$@"; exit $?"#;

/// The outside folders that matter to a sandbox, noted when it was made. Stored in the sandbox's kit.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    /// Git's object folders, which the sandbox may read.
    pub borrowed: Vec<PathBuf>,
    /// The user's folders, which stay hidden even if they lie in a system folder.
    pub hidden: Vec<PathBuf>,
    /// The new path of the first of `borrowed`, if its repository was renamed. The clone still uses the old path.
    pub moved_to: Option<PathBuf>,
}

impl Layout {
    fn file(sandbox_dir: &SandboxDir) -> PathBuf {
        sandbox_dir.kit().root().join("layout.json")
    }

    fn load(sandbox_dir: &SandboxDir) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(Self::file(sandbox_dir))?)?)
    }

    /// Records that the repository has moved to `root`. Blocks.
    pub fn follow_repo(sandbox_dir: &SandboxDir, root: &Path, objects: &Path) -> io::Result<()> {
        let mut layout = Self::load(sandbox_dir)?;
        layout.hidden.push(root.to_owned());
        layout.moved_to = Some(objects.to_owned());
        layout.save(sandbox_dir)
    }

    pub fn save(&self, sandbox_dir: &SandboxDir) -> io::Result<()> {
        fs::write(Self::file(sandbox_dir), serde_json::to_vec(self)?)
    }
}

pub struct BwrapArgs {
    bubblewrap: PathBuf,
    mounts: Vec<String>,
    control_groups: Vec<PathBuf>,
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}

impl BwrapArgs {
    /// A sandbox that sees only the system's programs. Bubblewrap is looked for on `path`. Blocks.
    pub fn bare(path: Option<&OsStr>) -> io::Result<Self> {
        let missing = |_| io::Error::other("bubblewrap (bwrap) is not installed");
        let bubblewrap = which::which_in("bwrap", path, "/").map_err(missing)?;
        let mut args = Self { bubblewrap, mounts: Vec::new(), control_groups: Vec::new() };
        for folder in SYSTEM_FOLDERS {
            match fs::read_link(folder) {
                Ok(target) => args.add(["--symlink".into(), text(target), folder.into()]),
                Err(_) => args.show(folder),
            }
        }
        let is_public = |name: &str| PUBLIC_ETC.iter().any(|start| name.starts_with(start)) && !name.ends_with('-');
        let public = fs::read_dir("/etc")?.flatten().filter(|it| it.file_name().to_str().is_some_and(is_public));
        public.map(|entry| entry.path()).chain(CERTIFICATES.map(PathBuf::from)).for_each(|path| args.show(path));
        args.add(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"].map(String::from));
        Ok(args)
    }

    /// A sandbox that also sees the files of `sandbox_dir`, with no socket and no network. Blocks.
    pub fn around(sandbox_dir: &SandboxDir, path: Option<&OsStr>, read_only: &[PathBuf]) -> io::Result<Self> {
        let Layout { borrowed, hidden, moved_to } = Layout::load(sandbox_dir)?;
        let mut args = Self::bare(path)?;
        let (wide, narrow): (Vec<_>, Vec<_>) =
            read_only.iter().partition(|shown| hidden.iter().any(|folder| folder.starts_with(shown)));
        wide.iter().for_each(|path| args.show(path));
        let shown = || SYSTEM_FOLDERS.iter().map(Path::new).chain(wide.iter().map(|path| path.as_path()));
        for folder in hidden.iter().filter(|folder| shown().any(|it| folder.starts_with(it)) && folder.is_dir()) {
            args.add(["--tmpfs".into(), text(folder)]);
        }
        narrow.into_iter().chain(&borrowed).for_each(|path| args.show(path));
        if let Some((now, then)) = moved_to.as_ref().zip(borrowed.first()) {
            args.show_as(now, then);
        }
        args.show(sandbox_dir.kit().root());
        [sandbox_dir.work(), sandbox_dir.git_dir(), sandbox_dir.home()]
            .iter()
            .for_each(|folder| args.mount_writable(folder));
        args.show_as(&sandbox_dir.git_link(), &sandbox_dir.work().join(".git"));
        Ok(args)
    }

    fn add(&mut self, words: impl IntoIterator<Item = String>) {
        self.mounts.extend(words);
    }

    pub fn show(&mut self, path: impl AsRef<Path>) {
        self.add(["--ro-bind-try".into(), text(&path), text(&path)]);
    }

    pub fn show_as(&mut self, outside: &Path, inside: &Path) {
        self.add(["--ro-bind".into(), text(outside), text(inside)]);
    }

    pub fn mount_writable(&mut self, folder: &Path) {
        self.add(["--bind".into(), text(folder), text(folder)]);
    }

    /// Puts the clone of `other` in the place of the sandbox's own.
    pub fn replace_clone(&mut self, sandbox_dir: &SandboxDir, other: &SandboxDir) {
        for (outside, inside) in [(other.work(), sandbox_dir.work()), (other.git_dir(), sandbox_dir.git_dir())] {
            self.add(["--bind".into(), text(outside), text(inside)]);
        }
        self.show_as(&sandbox_dir.git_link(), &sandbox_dir.work().join(".git"));
    }

    /// Starts a new session, so that a program without a terminal cannot reach the node's terminal.
    pub fn detach(&mut self) {
        self.add(["--new-session".into()]);
    }

    pub fn join(&mut self, control_groups: Vec<PathBuf>) {
        self.control_groups = control_groups;
    }

    /// The words to put before a program and its arguments. When the program ends, so does everything that it started.
    pub fn prefix(&self, folder: &Path) -> Vec<String> {
        let mut argv: Vec<_> = ["/bin/sh", "-c", PARENT_SCRIPT, "rove-sandbox"].map(String::from).into();
        argv.extend(self.control_groups.iter().map(text));
        argv.extend(["--".into(), text(&self.bubblewrap)]);
        argv.extend(ISOLATION.map(String::from).into_iter().chain(self.mounts.iter().cloned()));
        argv.extend(["--remount-ro".into(), "/".into(), "--chdir".into(), text(folder), "--".into()]);
        argv
    }
}
