//! An engine's command line, as a user wrote it.

use rove_os::Environment;
use rove_runtime::prelude::*;

#[derive(Debug, Clone)]
pub struct CommandLine {
    text: String,
    /// The `NAME=value` words before the program.
    assignments: Vec<(String, String)>,
    /// The program and its arguments. Never empty.
    words: Vec<String>,
}

impl CommandLine {
    pub fn parse(text: &str) -> Result<Self> {
        let unusable = |why| Error::new(Code::BadFlag, format!("the engine command {text:?} {why}"));
        let text = text.trim();
        let mut words = shlex::split(text).ok_or_else(|| unusable("has a quote that is never closed"))?;
        let assignments: Vec<_> = words.iter().map_while(|word| assignment(word)).collect();
        words.drain(..assignments.len());
        if words.is_empty() {
            return Err(unusable("names no program"));
        }
        let line = Self { text: text.to_owned(), assignments, words };
        if !line.places_arguments() && (line.unquoted().replace("||", "").contains('|') || text.ends_with([';', '&'])) {
            return Err(unusable("would pass the prompt to another program than the engine")
                .hint(r#"Write "$@" where the engine's arguments belong, as in: agent "$@" | tee log"#));
        }
        Ok(line)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The program, looking past `env` and `exec`.
    pub fn program(&self) -> &str {
        let is_prefix = |word: &&String| ["env", "exec"].contains(&word.as_str()) || assignment(word).is_some();
        self.words.iter().find(|word| !is_prefix(word)).unwrap_or(&self.words[0])
    }

    /// Whether any of `options` is among the arguments, alone or on either side of `=`.
    pub fn mentions(&self, options: &[&str]) -> bool {
        self.words[1..].iter().flat_map(|word| word.split('=')).any(|part| options.contains(&part.trim_matches('"')))
    }

    /// The value of the last `option`, as in `--option value` or `--option=value`. A shell may still expand it.
    pub(super) fn value_of(&self, option: &str) -> Option<&str> {
        self.words.iter().enumerate().rev().find_map(|(index, word)| match word.strip_prefix(option)? {
            "" => self.words.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }

    /// `environment` with the line's own assignments.
    pub fn apply_to(&self, environment: Environment) -> Environment {
        if self.needs_shell() {
            return environment;
        }
        self.assignments.iter().fold(environment, |environment, (name, value)| environment.with(name, value))
    }

    /// The program and its arguments. Arguments that are added later are never read by a shell. Blocks.
    pub fn argv(&self, environment: &Environment, folder: &Path) -> Result<Vec<String>> {
        if self.needs_shell() {
            return Ok(self.argv_through_shell());
        }
        let (program, path) = (&self.words[0], environment.get("PATH").unwrap_or_default());
        let found = which::which_in(program, Some(path), folder).map_err(|_| {
            let place = if program.contains('/') { String::new() } else { format!(" on the PATH {}", path.display()) };
            Error::new(Code::SessionFailed, format!("there is no executable program {program}{place}"))
        })?;
        Ok([found.to_string_lossy().into_owned()].into_iter().chain(self.words[1..].iter().cloned()).collect())
    }

    /// Runs the line through a shell, which looks the program up only when it starts.
    pub fn argv_through_shell(&self) -> Vec<String> {
        let arguments = if self.places_arguments() { "" } else { r#" "$@""# };
        vec!["/bin/sh".into(), "-c".into(), format!("{}{arguments}", self.text), "rove-engine".into()]
    }

    /// Whether [`Self::apply_to`] gives all that the line adds to the program's environment.
    pub(super) fn sets_only_known_variables(&self) -> bool {
        !self.needs_shell() && self.words[0] == self.program()
    }

    fn places_arguments(&self) -> bool {
        self.unquoted().contains("$@")
    }

    /// Whether the line uses more of the shell than quoting.
    pub(super) fn needs_shell(&self) -> bool {
        self.unquoted().contains(|character| "$`|&;<>()*?~\n".contains(character)) || self.words[0] == "exec"
    }

    /// The characters of the line that a shell may interpret, which leaves out quoted text.
    fn unquoted(&self) -> String {
        let (mut quote, mut characters, mut unquoted) = (None, self.text.chars(), String::new());
        while let Some(character) = characters.next() {
            match (quote, character) {
                (Some(open), _) if open == character => quote = None,
                (Some('\''), _) => {}
                (_, '\\') => drop(characters.next()),
                (None, '\'' | '"') => quote = Some(character),
                (None, _) | (_, '$' | '`' | '@') => unquoted.push(character),
                _ => {}
            }
        }
        unquoted
    }
}

fn assignment(word: &str) -> Option<(String, String)> {
    let (name, value) = word.split_once('=')?;
    let is_name = !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    is_name.then(|| (name.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_shell_syntax_gets_a_shell() {
        let needs_shell = |text| CommandLine::parse(text).unwrap().needs_shell();
        for plain in ["codex --search", "A=1 claude", "sh -c 'a | b $c'", r#"x "a; b" \$d"#] {
            assert!(!needs_shell(plain), "{plain}");
        }
        for shelled in ["cd sub && claude", r#"x "$HOME""#, "~/bin/agent", "exec claude"] {
            assert!(needs_shell(shelled), "{shelled}");
        }
    }

    #[test]
    fn a_line_that_would_misplace_the_prompt_has_to_say_where_it_goes() {
        for astray in ["agent | tee log", "agent &", "agent;"] {
            assert!(CommandLine::parse(astray).is_err(), "{astray}");
        }
        assert_eq!(
            CommandLine::parse("true || agent 'a|b'").unwrap().argv_through_shell()[2],
            r#"true || agent 'a|b' "$@""#
        );
        assert_eq!(
            CommandLine::parse(r#"agent "$@" | tee log"#).unwrap().argv_through_shell()[2],
            r#"agent "$@" | tee log"#
        );
    }

    #[test]
    fn the_program_is_found_behind_variables() {
        let line = CommandLine::parse("A=1 env B=2 /opt/codex -c sandbox_mode='\"read-only\"'").unwrap();
        assert_eq!(line.program(), "/opt/codex");
        assert!(line.mentions(&["read-only"]));
        assert!(CommandLine::parse("A=1").is_err() && CommandLine::parse("claude 'oops").is_err());
    }
}
