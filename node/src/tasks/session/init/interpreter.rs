//! The command that runs an init script or a check, under the program that its first line names.

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "mksh"];
/// Runs the rest of its arguments in the folder `$0`.
const IN_FOLDER: &str = r#"cd "$0" && exec "$@""#;
/// Writes the text `$0` to the file `$1`, and leaves the other arguments.
const WRITE_COPY: &str = r#"copy=$1; shift; mkdir -p "${copy%/*}" && rm -f "$copy" && printf %s "$0" >"$copy""#;
/// Gives the text `$0` to the rest of its arguments.
const FROM_INPUT: &str = r#"printf %s "$0" | "$@""#;
/// Runs the script `$1`, and lists its variables in `$2` however it ends.
const EXPORTING: &str =
    r#"rove_script=$1 rove_exports=$2; shift 2; trap '/usr/bin/env -0 >"$rove_exports"' EXIT; eval "$rove_script""#;

/// The words of a `#!` line. The file need not be executable.
pub(crate) struct Interpreter<'s>(Vec<&'s str>);

impl<'s> Interpreter<'s> {
    pub(crate) fn of(script: &'s str) -> Self {
        let named = script.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
        let words: Vec<_> = named.split_whitespace().filter(|word| !["-", "--"].contains(word)).collect();
        Self(if words.is_empty() { vec!["/bin/sh"] } else { words })
    }

    pub(super) fn is_shell(&self) -> bool {
        self.0.iter().any(|word| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name)))
    }

    /// A shell line that runs the worktree's `file` from the top.
    pub(super) fn line(&self, file: &str) -> Option<String> {
        shlex::try_join(self.0.iter().copied().chain([file])).ok()
    }

    /// The command that runs the worktree's `file`.
    pub(crate) fn run_file(&self, top: &str, file: &str) -> Vec<String> {
        in_folder(top, &[&self.0, &[file]])
    }

    /// The command that runs `script` from the file `copy`, and removes that. Put the copy beside the real file, since a
    /// script may find other files by its own path.
    pub(crate) fn run_copy(&self, top: &str, copy: &str, script: &str) -> Vec<String> {
        let (run, script) = match self.is_shell() {
            true => (r#"exec "$@" "$copy""#, format!("rm -f {copy}; {script}")),
            false => (r#""$@" "$copy"; code=$?; rm -f "$copy"; exit $code"#, script.to_owned()),
        };
        in_folder(top, &[&["/bin/sh", "-c", &format!("{WRITE_COPY} && {run}"), &script, copy], &self.0])
    }

    /// The command that runs a stored script. With `exports`, the PTY host appends a file for the shell's variables.
    pub(super) fn run_text(&self, top: &str, script: &str, exports: bool) -> Vec<String> {
        match self.is_shell() {
            true if exports => in_folder(top, &[&self.0, &["-c", EXPORTING, "init-script", script]]),
            true => in_folder(top, &[&self.0, &["-c", script, "init-script"]]),
            false => in_folder(top, &[&["/bin/sh", "-c", FROM_INPUT, script], &self.0]),
        }
    }
}

fn in_folder(top: &str, parts: &[&[&str]]) -> Vec<String> {
    ["/bin/sh", "-c", IN_FOLDER, top].into_iter().chain(parts.concat()).map(String::from).collect()
}
