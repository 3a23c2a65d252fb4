//! Reads the daemons' logs, for `rove daemon logs`.

use std::io::Read;

use async_stream::try_stream;
use rove_proto::pb::{LogLine, LogLines, LogsRequest};

use crate::basics::*;
use crate::daemon::Daemon;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
/// Keeps a message well below gRPC's limit.
const LINES_PER_MESSAGE: usize = 64;

/// The lines of this machine's three logs, merged by time.
pub fn read(home: &Home, request: LogsRequest) -> impl Stream<Item = Result<LogLines>> + use<> {
    let mut tails = Daemon::ALL.map(|daemon| LogReader::new(daemon, home));
    try_stream! {
        let mut is_backlog = true;
        while is_backlog || request.follow {
            let mut lines;
            (tails, lines) = blocking(move || read_new(&mut tails).map(|lines| (tails, lines))).await?;
            if let Some(id) = &request.request_id {
                lines.retain(|line| is_of_request(&line.text, id));
            }
            for lines in lines.chunks(LINES_PER_MESSAGE) {
                yield LogLines { lines: lines.to_vec(), ends_backlog: false };
            }
            if std::mem::take(&mut is_backlog) {
                yield LogLines { lines: Vec::new(), ends_backlog: true };
            } else {
                tokio::time::sleep(FOLLOW_INTERVAL).await;
            }
        }
    }
}

/// The time that a line begins with. It sorts as text.
pub fn time_of(line: &LogLine) -> &str {
    line.text.split(' ').next().unwrap_or_default()
}

fn read_new(tails: &mut [LogReader]) -> Result<Vec<LogLine>> {
    let mut lines = Vec::new();
    for tail in tails {
        let text = tail.read_new().describe(format_args!("read {}", tail.path.display()))?;
        lines.extend(text.lines().map(|text| LogLine { daemon: tail.daemon.name().to_owned(), text: text.to_owned() }));
    }
    lines.sort_by(|one, other| time_of(one).cmp(time_of(other)));
    Ok(lines)
}

/// A step of a call has the call's id, then a slash and its own name.
fn is_of_request(line: &str, id: &str) -> bool {
    let quoted = format!("{id:?}");
    let own_id = line.split_once("{request=").map(|(_, rest)| rest);
    own_id
        .and_then(|own| own.strip_prefix(&quoted[..quoted.len() - 1]))
        .is_some_and(|rest| rest.starts_with(['"', '/']))
}

/// Follows one log, also when it is rotated.
struct LogReader {
    daemon: Daemon,
    path: PathBuf,
    file: Option<File>,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
}

impl LogReader {
    fn new(daemon: Daemon, home: &Home) -> Self {
        Self { daemon, path: daemon.log_file(home), file: None, partial: Vec::new() }
    }

    fn read_new(&mut self) -> io::Result<String> {
        let newest = File::open(&self.path).if_found()?;
        if self.file.is_none() {
            self.file = File::open(self.path.with_added_extension("1")).if_found()?;
        }
        let mut bytes = std::mem::take(&mut self.partial);
        if let Some(file) = &mut self.file {
            file.read_to_end(&mut bytes)?;
        }
        let inode = |file: &File| file.metadata().map(|metadata| metadata.ino());
        if let Some(mut newest) = newest
            && self.file.as_ref().map(inode).transpose()? != Some(inode(&newest)?)
        {
            newest.read_to_end(&mut bytes)?;
            self.file = Some(newest);
        }
        self.partial = bytes.split_off(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::log_file::{OneLine, rotating};

    #[test]
    fn following_loses_and_repeats_no_line_when_the_log_is_renamed() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let mut tail = LogReader::new(Daemon::Node, &home);
        assert_eq!(tail.read_new().unwrap(), "");

        let mut log = OneLine(rotating(Daemon::Node.log_file(&home), 30));
        let (mut written, mut read) = (String::new(), String::new());
        for number in 0..40 {
            log.write_all(format!("{number} two\nlines\n").as_bytes()).unwrap();
            written += &format!("{number} two\\nlines\n");
            if number % 3 == 0 {
                read += &tail.read_new().unwrap();
            }
        }
        assert_eq!(read, written);
    }

    #[test]
    fn a_request_has_its_steps_and_not_a_longer_id_or_a_quotation() {
        let line = |id: &str| format!("TIME  INFO call{{request={id:?} verb=\"add\"}}: failed: {{request=\"k\"");
        assert!(is_of_request(&line("k"), "k") && is_of_request(&line("k/files"), "k"));
        assert!(is_of_request(&line("a \"b\""), "a \"b\""));
        assert!(!is_of_request(&line("k2"), "k") && !is_of_request(&line("other"), "k"));
    }
}
