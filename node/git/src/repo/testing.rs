//! Real repositories in a temporary folder, out of reach of the developer's own git settings.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use tempfile::TempDir;

use crate::{Git, Repo};

const SETTINGS: &str = "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n\
    [protocol \"file\"]\nallow = always\n[uploadpack]\nallowFilter = true\n";

pub(crate) struct TestGit {
    pub dir: PathBuf,
    pub env: BTreeMap<OsString, OsString>,
    _temp: TempDir,
}

impl TestGit {
    /// Holds `app`, a repository with one commit on `main`.
    pub(crate) fn new() -> Self {
        Self::with_format("").unwrap()
    }

    /// `None` when the installed git does not know these options to `git init`.
    pub(crate) fn with_format(options: &str) -> Option<Self> {
        let temp = tempfile::Builder::new().prefix("rove lab é ").tempdir().unwrap();
        let dir = temp.path().canonicalize().unwrap();
        fs::write(dir.join(".gitconfig"), SETTINGS).unwrap();
        let path = std::env::var_os("PATH").unwrap();
        let env = [("PATH", path), ("HOME", dir.clone().into()), ("GIT_CONFIG_NOSYSTEM", "1".into())];
        let lab = Self { dir, env: env.map(|(name, value)| (name.into(), value)).into(), _temp: temp };
        lab.succeeds("", &format!("git init {options} app")).then_some(())?;
        lab.sh("app", "mkdir src docs; echo one > src/a; echo two > docs/b; echo readme > README");
        lab.sh("app", "printf '.env\\nbuild/\\n' > .gitignore; git add .; git commit -m first");
        Some(lab)
    }

    pub(crate) fn git(&self) -> Git {
        Git::new(Arc::new(self.env.clone()), self.dir.join("fence"))
    }

    pub(crate) async fn open(&self, name: &str) -> Repo {
        Repo::open(&self.git(), &self.dir.join(name)).await.unwrap()
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn sh(&self, dir: impl AsRef<Path>, script: &str) -> String {
        let output = self.run(dir.as_ref(), script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    pub(crate) fn succeeds(&self, dir: impl AsRef<Path>, script: &str) -> bool {
        self.run(dir.as_ref(), script).status.success()
    }

    /// Gives `app` a hook.
    pub(crate) fn hook(&self, name: &str, script: &str) {
        let file = self.dir.join("app/.git/hooks").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        // Written by another process: a descriptor that a parallel test's fork had inherited would make it "busy".
        self.sh("", &format!("cat > 'app/.git/hooks/{name}' <<'END'\n#!/bin/sh\n{script}\nEND"));
        fs::set_permissions(file, Permissions::from_mode(0o755)).unwrap();
    }

    fn run(&self, dir: &Path, script: &str) -> Output {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(self.dir.join(dir)).env_clear().envs(&self.env).output().unwrap()
    }
}
