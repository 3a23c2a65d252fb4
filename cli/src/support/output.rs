//! Printing, and exit codes.

use std::fmt::Display;
use std::io::Write;

use rove_proto::table::Shaped;
use rove_runtime::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    /// A batch, such as a round, failed for some or all of its members.
    Partial = 3,
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.code() {
            rove_proto::Code::PartialFanout => Self::Partial,
            _ if error.is_usage() => Self::Usage,
            _ => Self::Failure,
        }
    }
}

/// Prints a line on stdout. Returns false if nobody is reading, where `println!` would panic.
pub(crate) fn say(line: impl Display) -> bool {
    writeln!(std::io::stdout(), "{line}").is_ok()
}

/// Prints a line on stderr.
pub(crate) fn warn(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Asks a yes-or-no question on the terminal. This blocks.
pub(crate) fn agrees(question: impl Display) -> Result<bool> {
    warn(format_args!("{question} [y/N]"));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).describe("read the answer")?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Replaces control characters, so that the text is one line and cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(crate) fn json(value: &impl Serialize, pretty: bool) -> String {
    let text = if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    text.expect("every key is a string")
}

pub(crate) fn message_json<M: Shaped>(message: &M, pretty: bool) -> String {
    json(&rove_proto::json::Json::new(M::shape(), &message.encode_to_vec()), pretty)
}

/// Prints a command's error for a person, and returns the exit code.
pub(crate) fn report(outcome: Result<()>) -> Exit {
    let Err(error) = outcome else { return Exit::Success };
    warn(format_args!("rove: {error}"));
    if let Some(hint) = &error.hint {
        warn(hint);
    }
    if !error.next_command_args.is_empty() {
        warn(format_args!("Next: rove {}", command_line(&error.next_command_args)));
    }
    Exit::from(&error)
}

/// Arguments as they would be typed into a shell.
pub(crate) fn command_line(args: &[impl AsRef<str>]) -> String {
    let is_plain = |arg: &str| {
        !arg.is_empty() && arg.chars().all(|letter| letter.is_alphanumeric() || "-_./:,=@".contains(letter))
    };
    let quote =
        |arg: &str| if is_plain(arg) { arg.to_owned() } else { shlex::try_quote(arg).unwrap_or_default().into_owned() };
    args.iter().map(|arg| quote(arg.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Lines of columns, each as wide as its widest cell.
pub(crate) fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
