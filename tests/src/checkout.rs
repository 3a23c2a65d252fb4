//! A git working tree, handled with the real `git` program.

use std::fmt;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::call::{Call, quote};
use crate::fleet::Env;

/// Displays as its path, quoted for a command line.
pub struct Checkout {
    pub path: PathBuf,
    env: Env,
}

impl Checkout {
    pub(crate) fn new(path: PathBuf, env: Env) -> Self {
        Self { path, env }
    }

    pub(crate) fn subfolder(&self, folder: &str) -> Self {
        Self::new(self.path.join(folder), self.env.clone())
    }

    #[track_caller]
    pub fn git(&self, line: impl AsRef<str>) -> String {
        self.try_git(line).succeeds()
    }

    #[track_caller]
    pub fn try_git(&self, line: impl AsRef<str>) -> crate::call::Output {
        Call::new("git", &self.env).words(line).cwd(&self.path).output()
    }

    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(file);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("the scratch folder is writable");
        fs::write(&path, bytes).expect("the scratch folder is writable");
        path
    }

    pub fn write_script(&self, file: &str, body: impl fmt::Display) -> PathBuf {
        let path = self.path.join(file);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("the scratch folder is writable");
        let mut script = fs::File::create(&path).expect("the scratch folder is writable");
        script.write_all(format!("#!/bin/sh\n{body}\n").as_bytes()).expect("the file is ours");
        script.set_permissions(fs::Permissions::from_mode(0o755)).expect("the file is ours");
        // Another test's child may hold the file open between its fork and its exec, and the script cannot run until
        // then. That child shares this lock, so a second lock waits for it.
        script.lock().expect("the file is ours");
        drop(script);
        fs::File::open(&path).and_then(|script| script.lock_shared()).expect("the file is ours");
        path
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        let path = self.path.join(file);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    pub fn has(&self, file: &str) -> bool {
        self.path.join(file).exists()
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Writes a file, commits it and returns the commit.
    #[track_caller]
    pub fn commit(&self, file: &str, text: &str) -> String {
        self.write(file, text);
        self.git(format!("add -- {}", quote(file)));
        self.git(format!("commit --quiet -m {}", quote(format!("Write {file}"))));
        self.head()
    }

    #[track_caller]
    pub fn head(&self) -> String {
        self.git("rev-parse HEAD")
    }

    #[track_caller]
    pub fn status(&self) -> String {
        self.git("status --porcelain")
    }

    #[track_caller]
    pub fn branches(&self) -> Vec<String> {
        self.git("for-each-ref --format=%(refname:short) refs/heads").lines().map(String::from).collect()
    }

    /// Counts the main checkout too.
    #[track_caller]
    pub fn worktree_count(&self) -> usize {
        self.git("worktree list").lines().count()
    }
}

impl fmt::Display for Checkout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(&self.path))
    }
}
