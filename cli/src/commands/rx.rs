//! `rx` and `rsh`: a command, or a shell, in the worktree that a link folder leads to.

use std::io::Write;
use std::os::unix::ffi::OsStringExt;

use futures_util::stream;
use rove_proto::pb::ExecSignal;
use rove_proto::pb::exec_client::ExecClient;
use rove_proto::pb::exec_input::Input;
use rove_proto::pb::exec_output::Output;
use rove_proto::remote_workspace::{CHUNK_BYTES, LINK_FILE, LINK_VARIABLE, STDIN_WINDOW};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use crate::commands::prelude::*;
use crate::support::terminal::size;

/// As with ssh, the one code that does not come from the command.
const FAILED: i32 = 255;
/// What a shell reports of a program whose reader has gone.
const BROKEN_PIPE: i32 = 141;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Command,
    Shell,
}

impl Mode {
    pub(crate) fn named(program: &str) -> Option<Self> {
        [Self::Command, Self::Shell].into_iter().find(|mode| mode.name() == program)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Command => "rx",
            Self::Shell => "rsh",
        }
    }
}

/// Returns the code to exit with.
pub(crate) async fn run(mode: Mode, called: &Path, words: Vec<OsString>) -> i32 {
    call(mode, called, words).await.unwrap_or_else(|error| {
        let next = shlex::try_join(error.next_command_args.iter().map(String::as_str)).unwrap_or_default();
        let next = if next.is_empty() { next } else { format!("\nTry: rove {next}") };
        let _ = writeln!(io::stderr(), "{}: {error}{next}", mode.name());
        FAILED
    })
}

async fn call(mode: Mode, called: &Path, words: Vec<OsString>) -> Result<i32> {
    if mode == Mode::Command && words.is_empty() {
        return Err(Error::new(Code::MissingFlag, "give a shell line, or a program and its arguments"));
    }
    let on_terminal = mode == Mode::Shell && io::stdin().is_terminal() && io::stdout().is_terminal();
    let start = pb::ExecStart {
        task_id: linked_task(called)?,
        words: words.into_iter().map(OsString::into_vec).collect(),
        size: on_terminal.then(size),
        term: std::env::var("TERM").ok().filter(|_| on_terminal),
    };
    let mut client = ExecClient::new(hub::reach(&Home::from_env()?).await?);
    let (inputs, waiting) = mpsc::channel(STDIN_WINDOW);
    let requests = stream::iter([Input::Start(start)]).chain(ReceiverStream::new(waiting)).map(pb::ExecInput::from);
    let outputs = client.run(requests).await.map_err(hub::explain)?.into_inner();

    // Until here a signal ends this process, and with it the command, so a slow link can be given up on.
    let signals = signals().describe("handle signals")?;
    let _raw = on_terminal.then(RawMode::enter).transpose().describe("take over the terminal")?;
    let window = Semaphore::new(STDIN_WINDOW);
    let send = async {
        let pass_on = async |input| drop(inputs.send(input).await);
        tokio::join!(send_stdin(&inputs, &window), signals.for_each(pass_on));
        std::future::pending().await
    };
    tokio::select! {
        code = show(outputs, &window) => code,
        never = send => never,
    }
}

/// The link folder is the one that the command was called out of, or the tab's, or the one that the caller is in.
fn linked_task(called: &Path) -> Result<String> {
    let beside = called.parent().filter(|bin| bin.file_name().is_some()).map(|bin| bin.join(".."));
    let here = std::env::current_dir().unwrap_or_default();
    let named = beside.into_iter().chain(std::env::var_os(LINK_VARIABLE).map(PathBuf::from));
    let link = named.chain(here.ancestors().map(Path::to_owned)).find_map(|it| fs::read(it.join(LINK_FILE)).ok());
    let link = link.ok_or_else(|| Error::new(Code::MissingTarget, "this is not the link folder of any task"))?;
    let link: serde_json::Value = serde_json::from_slice(&link).describe(format_args!("read {LINK_FILE}"))?;
    let task = link["taskId"].as_str().map(str::to_owned);
    task.ok_or_else(|| Error::new(Code::MissingTarget, format!("{LINK_FILE} names no task")))
}

async fn show(mut outputs: Streaming<pb::ExecOutput>, window: &Semaphore) -> Result<i32> {
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    while let Some(next) = outputs.message().await.map_err(hub::explain)? {
        let written = match next.output {
            Some(Output::Stdout(bytes)) => write(&mut stdout, &bytes).await,
            Some(Output::Stderr(bytes)) => write(&mut stderr, &bytes).await,
            Some(Output::ExitCode(code)) => return Ok(code),
            Some(Output::Taken(_)) => {
                window.add_permits(1);
                continue;
            }
            None => continue,
        };
        match written {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return Ok(BROKEN_PIPE),
            written => written.describe("write the command's output")?,
        }
    }
    Err(Error::new(Code::MachineUnreachable, "the link closed before the command's exit code came"))
}

async fn write(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}

async fn send_stdin(inputs: &mpsc::Sender<Input>, window: &Semaphore) {
    let mut stdin = tokio::io::stdin();
    while let Ok(permit) = window.acquire().await {
        permit.forget();
        let mut piece = Vec::with_capacity(CHUNK_BYTES);
        // Input that cannot be read has ended.
        let has_ended = stdin.read_buf(&mut piece).await.unwrap_or(0) == 0;
        if inputs.send(Input::Stdin(piece)).await.is_err() || has_ended {
            return;
        }
    }
}

fn signals() -> io::Result<impl Stream<Item = Input>> {
    let kinds = [
        (SignalKind::hangup(), Some(ExecSignal::Hangup)),
        (SignalKind::interrupt(), Some(ExecSignal::Interrupt)),
        (SignalKind::quit(), Some(ExecSignal::Quit)),
        (SignalKind::terminate(), Some(ExecSignal::Terminate)),
        (SignalKind::window_change(), None),
    ];
    let listen = |(kind, name): (SignalKind, Option<ExecSignal>)| {
        let mut caught = signal(kind)?;
        let input = move |()| name.map_or_else(|| Input::Resize(size()), |name| Input::Signal(name.into()));
        Ok(stream::poll_fn(move |context| caught.poll_recv(context)).map(input))
    };
    kinds.into_iter().map(listen).collect::<io::Result<Vec<_>>>().map(stream::select_all)
}

/// Holds the terminal's earlier settings, and puts them back when dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let cooked = termios::tcgetattr(io::stdin())?;
        let mut raw = cooked.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(cooked))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This fails only on a terminal that has gone.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
