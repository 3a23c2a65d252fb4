//! Giving a machine a real `gh` that can reach only the fake GitHub, or no `gh` at all.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::FakeGithub;
use crate::call::{Call, quote};
use crate::executables::{cached, tool};
use crate::machine::Machine;

/// The two differ in their output, their flags and their files.
#[derive(Clone, Copy, Debug)]
pub enum GhBuild {
    Debian,
    Current,
    /// The current one where `tests/run` could install it, and else Debian's. For tests that hold with both.
    Newest,
}

impl GhBuild {
    fn program(self) -> PathBuf {
        match self {
            Self::Debian => tool("/usr/bin/gh"),
            Self::Newest if std::env::var_os("ROVE_TESTS_WITHOUT_CONDA").is_some() => Self::Debian.program(),
            Self::Current | Self::Newest => cached("gh/bin/gh"),
        }
    }
}

impl Machine {
    /// Call it before the machine's daemons start. Each run of gh adds its arguments to `gh-runs.log`.
    pub fn use_github(&self, github: &FakeGithub, build: GhBuild) {
        let (proxy, authority) = (format!("http://127.0.0.1:{}", github.port), github.authority.display());
        // The bus leads nowhere, which keeps gh out of the developer's keyring.
        let exports = format!(
            "export HTTPS_PROXY={proxy} HTTP_PROXY={proxy} SSL_CERT_FILE={} DO_NOT_TRACK=1 \
             DBUS_SESSION_BUS_ADDRESS=unix:path=/dev/null\n",
            quote(&github.authority)
        );
        // In the profile too, since git runs its credential helper without the wrapper.
        self.append(".profile", &exports);
        let (log, program) = (quote(self.home().join("gh-runs.log")), quote(build.program()));
        self.write_script("bin/gh", &format!("{exports}echo \"$*\" >>{log}\nexec {program} \"$@\""));
        self.append(".gitconfig", &format!("[http]\nproxy = {proxy}\nsslCAInfo = \"{authority}\"\n"));
    }

    pub fn gh(&self, line: &str) -> Call {
        self.command(self.home().join("bin/gh")).words(line)
    }

    /// Signs gh in as a person would, and returns the token.
    #[track_caller]
    pub fn sign_in(&self, github: &FakeGithub, login: &str) -> String {
        let token = github.token_for(login);
        self.gh("auth login --hostname github.com --with-token").stdin(token.as_str()).succeeds();
        self.gh("auth setup-git --hostname github.com").succeeds();
        token
    }

    /// Makes the login shell's PATH one with all the system's programs but gh. Returns it, for starting the daemons.
    pub fn path_without_gh(&self) -> String {
        let folder = self.home().join("system-bin");
        fs::create_dir(&folder).expect("the scratch folder is writable");
        let programs = ["/usr/local/bin", "/usr/bin", "/bin"].into_iter().flat_map(fs::read_dir).flatten().flatten();
        for program in programs.filter(|program| program.file_name() != "gh") {
            // Of two with one name, the first holds.
            let _ = symlink(program.path(), folder.join(program.file_name()));
        }
        let path = format!("{}:{}", self.home().join("bin").display(), folder.display());
        self.append(".profile", &format!("PATH={}\n", quote(&path)));
        path
    }
}
