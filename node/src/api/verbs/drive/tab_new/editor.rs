//! Builds the command that opens a task's file in the user's editor. The command is not run through a shell.

use rove_os::Environment;
use rove_proto::pb::{EditorCommand as Editor, TabNewRequest};

use super::bad_flag;
use crate::api::verbs::prelude::*;

const DEFAULT_EDITORS: [&str; 4] = ["nvim", "vim", "emacs", "nano"];
const TAKE_PLUS_LINE: [&str; 10] = ["vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "mg", "joe"];
const TAKE_COLON_LINE: [&str; 2] = ["hx", "helix"];

pub(super) async fn resolve(call: &Call, task: &Task, request: &TabNewRequest) -> Result<Editor> {
    let folder = session::require_folder(task).await?;
    if let Some(mut editor) = request.remote_editor.clone().filter(|_| task.workspace.remote.is_some()) {
        editor.argv.insert(0, folder.join("bin/rsh").to_string_lossy().into_owned());
        return Ok(editor);
    }
    let (file, line) = (request.file(), request.line);
    let preferred = request.editor_search.clone().and_then(|search| search.preferred);
    let settings = Settings::read(&call.core.home).await?;
    let environment = call.environment().await;
    let top = task.checkout().path.clone();
    let file = file.to_owned();
    blocking(move || {
        let file = find_file(&top, &file)?;
        let variable = |name: &str| environment.get(name).map(|value| value.to_string_lossy().into_owned());
        let words = match preferred.and_then(|line| find_editor(Some(line), &environment, &folder).ok()) {
            Some(words) => words,
            None => find_editor(settings.chosen_editor(variable)?, &environment, &folder)?,
        };
        Ok(command(words, &file, line))
    })
    .await
}

/// The result is absolute, so no editor takes it for an option.
fn find_file(top: &Path, file: &str) -> Result<String> {
    if !stays_inside(file) {
        return Err(bad_flag("--file takes a path from the top of the worktree, without `..`"));
    }
    let missing = || Error::new(Code::FileNotFound, format!("there is no file {file} in {}", top.display()));
    let real = top.join(file).canonicalize().map_err(|_| missing())?;
    if !top.canonicalize().is_ok_and(|top| real.starts_with(top)) {
        return Err(bad_flag(format!("--file {file} leads out of the worktree")));
    }
    if real.is_file() { Ok(real.to_string_lossy().into_owned()) } else { Err(missing()) }
}

/// Returns the editor's command as words, the first of which is an installed program.
fn find_editor(chosen: Option<String>, environment: &Environment, folder: &Path) -> Result<Vec<String>> {
    let locate = |program: &str| which::which_in(program, environment.get("PATH"), folder).ok();
    let no_editor = |why: String| Error::new(Code::NoEditor, why).hint("Set editor.customCommand, or EDITOR.");

    let installed = || DEFAULT_EDITORS.into_iter().find(|program| locate(program).is_some()).map(String::from);
    let none = || no_editor(format!("no editor is set, and none of {} is installed", DEFAULT_EDITORS.join(", ")));
    let line = chosen.or_else(installed).ok_or_else(none)?;
    let mut words = shlex::split(&line).unwrap_or_default();
    let program = words.first().and_then(|program| locate(program));
    if words.iter().any(|word| word.contains("{file}") && word.contains(char::is_whitespace)) {
        let message = format!("in the editor {line:?}, a file's name would become part of a script");
        return Err(Error::new(Code::BadSettings, message).hint(r#"Pass it as an argument: sh -c 'edit "$0"' {file}"#));
    }
    let program = program.ok_or_else(|| no_editor(format!("the editor {line:?} names no installed program")))?;
    words[0] = program.to_string_lossy().into_owned();
    Ok(words)
}

fn command(words: Vec<String>, file: &str, line: Option<i32>) -> Editor {
    let mentions = |placeholder| words.iter().any(|word| word.contains(placeholder));
    let program = words.first().and_then(|program| Path::new(program).file_name()?.to_str());
    let is_among = |names: &[&str]| program.is_some_and(|name| names.contains(&name));
    let (before, file, at_line) = match line {
        _ if mentions("{line}") => (None, file.to_owned(), true),
        Some(line) if is_among(&TAKE_PLUS_LINE) => (Some(format!("+{line}")), file.to_owned(), true),
        Some(line) if is_among(&TAKE_COLON_LINE) => (None, format!("{file}:{line}"), true),
        _ => (None, file.to_owned(), false),
    };
    let last = (!mentions("{file}")).then(|| "{file}".to_owned());
    let mut argv: Vec<_> = words.into_iter().chain(last).collect();
    let place = argv.iter().position(|word| word == "--" || word.contains("{file}")).unwrap_or(argv.len());
    argv.splice(place..place, before);
    // The file goes in last, so that a placeholder in its name stays as it is.
    let fill = |word: String| word.replace("{line}", &line.unwrap_or(1).to_string()).replace("{file}", &file);
    Editor { argv: argv.into_iter().map(fill).collect(), at_line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_editor_is_told_the_line_in_its_own_way() {
        for (editor, line, expected, at_line) in [
            ("/bin/vim -R", Some(7), "/bin/vim -R +7 /{line}", true),
            ("vim -- {file}", Some(7), "vim +7 -- /{line}", true),
            ("vim", None, "vim /{line}", false),
            ("hx", Some(7), "hx /{line}:7", true),
            ("code -g {file}:{line}", Some(7), "code -g /{line}:7", true),
            ("ed", Some(7), "ed /{line}", false),
        ] {
            let found = command(editor.split(' ').map(String::from).collect(), "/{line}", line);
            assert_eq!((found.argv.join(" ").as_str(), found.at_line), (expected, at_line));
        }
    }
}
