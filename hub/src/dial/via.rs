//! Reaching a node through a command of the user's choice.

use tokio::process::Command;

use super::failure::DialFailure;
use super::process_group::ProcessGroup;
use super::stderr_tail::StderrTail;
use super::{DialOptions, Pipe};

pub(super) async fn open(via: &str, options: &DialOptions) -> Result<Pipe, DialFailure> {
    let (program, arguments) = split(via).map_err(DialFailure::BadRoute)?;
    let mut command = Command::new(program);
    command.args(&arguments).envs(options.agent_socket.iter().map(|socket| ("SSH_AUTH_SOCK", socket)));
    if !names_the_proxy(&arguments) {
        command.args(["sh", "-c", &options.script()]);
    }

    let group = ProcessGroup::new(None)?;
    let mut child = group.spawn(&mut command)?;
    let stderr = StderrTail::default();
    stderr.listen(child.stderr.take());
    Pipe::open(child.stdout.take(), child.stdin.take(), stderr, (group, child)).await
}

/// The program and its arguments, split as a shell would but with nothing expanded.
pub(super) fn split(via: &str) -> Result<(String, Vec<String>), String> {
    let mut words = shlex::split(via).ok_or_else(|| format!("the quotes in {via:?} do not pair up"))?.into_iter();
    let program = words.next().ok_or("--via needs a command")?;
    Ok((program, words.collect()))
}

/// Also true of a last argument that is a command line, as in `su ada -c 'rove node proxy'`.
fn names_the_proxy(arguments: &[String]) -> bool {
    arguments.iter().flat_map(|argument| argument.split_whitespace()).rev().take(2).eq(["proxy", "node"])
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rove_proto::rpc::PROXY_BANNER;
    use rove_proto::{Code, Result};
    use rove_runtime::Home;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::unix::pipe;
    use tokio::time::timeout;

    use super::*;
    use crate::dial::{Route, dial};

    async fn dial_via(via: String) -> Result<Pipe> {
        Ok(dial(&Home::at("/nonexistent"), &Route::Via { via }, DialOptions::default()).await?)
    }

    /// Dials a script in which `banner` prints the banner.
    async fn dial_script(script: &str) -> Result<Pipe> {
        let script = format!("banner() {{ printf '{PROXY_BANNER}'; }}; {script}");
        dial_via(shlex::try_join(["sh", "-c", &script, "rove", "node", "proxy"]).unwrap()).await
    }

    #[tokio::test]
    async fn the_pipe_starts_after_the_banner_and_says_why_it_ended() {
        let script = "printf 'Hi\\377'; read answer; banner; echo first; grep -m 1 .; echo 'node gone' >&2";
        let mut pipe = dial_script(script).await.unwrap();
        let closed = pipe.closed();
        pipe.write_all(b"second\n").await.unwrap();
        let mut received = String::new();
        pipe.read_to_string(&mut received).await.unwrap();
        assert_eq!(received, "first\nsecond\n");
        assert_eq!(closed.await, "the connection closed: node gone");
    }

    #[tokio::test]
    async fn dropping_the_pipe_ends_even_a_grandchild_that_ignores_it() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("held");
        assert!(Command::new("mkfifo").arg(&fifo).status().await.unwrap().success());
        let mut held = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();

        let pipe = dial_script(&format!("exec 3>'{}'; sleep 60 & banner; wait", fifo.display())).await.unwrap();
        let closed = pipe.closed();
        drop(pipe);
        assert_eq!(closed.await, "the connection was given up");
        assert_eq!(timeout(Duration::from_secs(30), held.read(&mut [0])).await.unwrap().unwrap(), 0);
    }

    #[tokio::test]
    async fn a_failure_carries_the_last_words() {
        for (outcome, ending) in [
            (dial_script("echo 'no such box' >&2").await, ": no such box"),
            (dial_script("yes").await, ": y"),
            (dial_via("/nonexistent/run".into()).await, "(os error 2)"),
        ] {
            let error = outcome.err().unwrap();
            assert_eq!(error.code(), Code::MachineUnreachable);
            assert!(error.message.ends_with(ending), "{error}");
        }
    }

    #[test]
    fn the_bootstrap_is_left_out_when_the_command_names_the_proxy() {
        let names = |via| names_the_proxy(&split(via).unwrap().1);
        assert!(names("docker exec -i box /opt/rove node proxy") && names("su ada -c 'rove node proxy'"));
        assert!(!names("docker exec -i proxy"));
    }
}
