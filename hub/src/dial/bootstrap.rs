//! Builds the shell command that starts Rove on a remote machine.

use rove_proto::rpc::PROXY_BANNER;

/// The start of the script's error message when it finds no rove.
pub(super) const NOT_FOUND: &str = "rove was not found";

/// The script that starts the proxy, as one line for `sh -c`.
pub(super) fn script() -> String {
    after_search(include_str!("bootstrap.sh"))
}

/// The script that can install rove first.
pub(super) fn installer() -> String {
    after_search(include_str!("install.sh")).replace("@BANNER@", PROXY_BANNER.trim())
}

fn after_search(script: &str) -> String {
    let lines = include_str!("search.sh").lines().chain(script.lines()).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect::<Vec<_>>().join(" ")
}

/// Wraps a script in a command that every login shell reads the same way.
pub(super) fn command_line(script: &str) -> String {
    format!("sh -c '{script}'")
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;
    use std::process::{Command, Output};

    use super::*;

    fn run(home: &Path) -> Output {
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin").env("SSH_CLIENT", "somewhere");
        shell.args(["-c", &command_line(&script())]).output().unwrap()
    }

    /// Installs a `rove` that prints its arguments.
    fn install(folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        // Written by another process: a file that a sibling test's fork holds open for writing cannot be run.
        let write = r#"printf '#!/bin/sh\necho "$@$SSH_CLIENT"\n' >rove && chmod +x rove"#;
        assert!(Command::new("/bin/sh").args(["-c", write]).current_dir(folder).status().unwrap().success());
    }

    #[test]
    fn the_script_has_nothing_that_shells_quote_differently() {
        assert!(!(script() + &installer()).contains(['\'', '\\', '!', '\n']));
    }

    #[test]
    fn rove_is_found_where_installers_put_it() {
        for folder in [".rove/bin", ".local/bin", ".cargo/bin"] {
            let home = tempfile::Builder::new().prefix("a home").tempdir().unwrap();
            install(&home.path().join(folder));
            assert_eq!(run(home.path()).stdout, b"node proxy\n", "{folder}");
        }
    }

    #[test]
    fn a_noisy_profile_is_asked_for_its_path() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(".profile"), "printf Welcome; read answer; PATH=$HOME/tools:/usr/bin:/bin").unwrap();
        let complaint = String::from_utf8(run(home.path()).stderr).unwrap();
        assert!(complaint.starts_with(NOT_FOUND) && complaint.contains("/tools"), "{complaint}");

        install(&home.path().join("tools"));
        assert_eq!(run(home.path()).stdout, b"node proxy\n");
    }
}
