//! Serves an agent on another machine: describes its worktree here, and runs its commands in it.

use std::convert::Infallible;

use rove_proto::pb::exec_input::Input;
use rove_proto::pb::exec_output::Output;
use rove_proto::remote_workspace::{self, CHUNK_BYTES, HEARTBEAT, STDIN_WINDOW};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tokio_stream::wrappers::ReceiverStream;

use crate::api::services::prelude::*;
use crate::features::remote_command::{self, Controls, InputPipe, OutputPipe, RemoteCommand};
use crate::tasks::{self, session};

/// A link can freeze without closing, which only a missing heartbeat reveals.
const SILENCE_TIMEOUT: Duration = HEARTBEAT.saturating_mul(8);
/// A process that has left the command's group may keep its output open for good.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);
const MAX_INSTRUCTION_BYTES: u64 = 64 << 10;

type Inputs = Streaming<pb::ExecInput>;
type Outputs = mpsc::Sender<Result<pb::ExecOutput>>;

#[tonic::async_trait]
impl pb::files_server::Files for Server {
    async fn describe(&self, request: Request<pb::DescribeFilesRequest>) -> Reply<pb::RemoteFiles> {
        self.admit(Class::Create).await?;
        let (task, _lock) = tasks::lock(self.core, &request.get_ref().task_id).await?;
        if task.workspace.agent_host.is_none() {
            return Err(Error::new(Code::Unsupported, "the task's agent is not on another machine").into());
        }
        let task = tasks::workspace::ensure(self.core, &self.core.git(&[]).await, task).await?;
        let checkout = task.checkout();
        let advice = session::init::advice_for_remote_agent(self.core, &task).await;
        let advice = advice.map(|advice| format!("{advice}\n\n")).unwrap_or_default();
        Ok(Response::new(pb::RemoteFiles {
            task_id: task.id.to_string(),
            node_id: self.core.store.node_id().to_string(),
            machine: String::new(),
            path: checkout.path.to_string_lossy().into_owned(),
            branch: checkout.branch.clone(),
            repo_name: checkout.repo.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            repo_id: task.repo_id.clone(),
            title: task.title.clone(),
            instructions: format!("{advice}{}", instructions(&checkout.path).await),
        }))
    }
}

async fn instructions(worktree: &Path) -> String {
    let read = async |name: &str| {
        let file = tokio::fs::canonicalize(worktree.join(name)).await.ok()?;
        // A symlink in the repository must not send another file of this machine to a model.
        file.starts_with(tokio::fs::canonicalize(worktree).await.ok()?).then_some(())?;
        let mut bytes = Vec::new();
        tokio::fs::File::open(file).await.ok()?.take(MAX_INSTRUCTION_BYTES).read_to_end(&mut bytes).await.ok()?;
        // Claude Code would follow an import on the agent's machine, where the file is not.
        let text = String::from_utf8_lossy(&bytes);
        let is_import = |line: &&str| line.trim() == "@AGENTS.md";
        Some(text.lines().filter(|line| !is_import(line)).collect::<Vec<_>>().join("\n").trim().to_owned())
    };
    let mut texts: Vec<_> = [read("AGENTS.md").await, read("CLAUDE.md").await].into_iter().flatten().collect();
    texts.dedup();
    texts.join("\n\n").trim().to_owned()
}

#[tonic::async_trait]
impl pb::exec_server::Exec for Server {
    type RunStream = Replies<pb::ExecOutput>;

    async fn run(&self, request: Request<Streaming<pb::ExecInput>>) -> Reply<Self::RunStream> {
        self.admit(Class::Exec).await?;
        let mut input = request.into_inner();
        let start = remote_workspace::first_input(&mut input).await?;
        // A command must not write into a worktree that is being rewound, removed or copied for a checkpoint.
        let (task, lock) = tasks::lock(self.core, &start.task_id).await?;
        tasks::checkpoints::until_copied(self.core, &task.id).await;
        task.folder().ok_or_else(|| tasks::no_worktree(&task))?;
        let folder = session::require_folder(&task).await?;
        let environment = session::task_environment(self.core, self.core.environment(&[]).await, &task).await;
        let process = RemoteCommand::start(&start, &folder, environment).await.describe("start the command")?;
        drop(lock);

        let (outputs, waiting) = mpsc::channel(4);
        let server = *self;
        // This runs apart from the reply, so that a caller that has stopped reading can still end the command.
        rove_runtime::background::detach(async move {
            let last = tokio::select! {
                outcome = run_to_end(process, input, &outputs) => outcome,
                refusal = server.denial(Class::Exec) => Err(refusal),
                () = outputs.closed() => return,
            };
            let _ = outputs.send(last.map(|code| pb::ExecOutput { output: Some(Output::ExitCode(code)) })).await;
        });
        replies(ReceiverStream::new(waiting))
    }
}

/// Returns the exit code. The command is ended whenever this future ends or is dropped.
async fn run_to_end(process: RemoteCommand, input: Inputs, outputs: &Outputs) -> Result<i32> {
    let RemoteCommand { mut child, controls, stdin, stdout, stderr } = process;
    let (pieces, unwritten) = mpsc::channel(STDIN_WINDOW);
    let has_exited = watch::Sender::new(false);
    let exit = async {
        let code = remote_command::exit_code(&mut child).await;
        controls.finish();
        has_exited.send_replace(true);
        code.describe("wait for the command")
    };
    let out = relay(stdout, Output::Stdout, outputs, &has_exited);
    let err = relay(stderr, Output::Stderr, outputs, &has_exited);
    tokio::select! {
        (code, (), ()) = async { tokio::join!(exit, out, err) } => code,
        cause = handle_input(input, &controls, pieces) => Err(cause),
        never = write_stdin(stdin, unwritten, outputs) => match never {},
    }
}

/// Returns when the caller has gone.
async fn handle_input(mut input: Inputs, controls: &Controls, pieces: mpsc::Sender<Vec<u8>>) -> Error {
    while let Ok(Some(Ok(next))) = timeout(SILENCE_TIMEOUT, input.next()).await {
        match next.input {
            Some(Input::Stdin(piece)) => {
                if pieces.try_send(piece).is_err() {
                    return Error::internal("the caller sent input faster than it was taken");
                }
            }
            Some(Input::Signal(signal)) => controls.signal(signal.try_into().unwrap_or_default()),
            Some(Input::Resize(size)) => controls.resize(size),
            Some(Input::Start(_) | Input::Beat(_)) | None => {}
        }
    }
    Error::new(Code::MachineUnreachable, "the command was ended, since its caller had gone silent")
}

async fn write_stdin(mut stdin: InputPipe, mut pieces: mpsc::Receiver<Vec<u8>>, outputs: &Outputs) -> Infallible {
    while let Some(piece) = pieces.recv().await.filter(|piece| !piece.is_empty()) {
        // A command need not read its input, and with no acknowledgement the caller sends no more.
        if stdin.write_all(&piece).await.is_err() {
            break;
        }
        let _ = outputs.send(Ok(pb::ExecOutput { output: Some(Output::Taken(true)) })).await;
    }
    drop(stdin);
    std::future::pending().await
}

async fn relay(mut from: OutputPipe, wrap: fn(Vec<u8>) -> Output, outputs: &Outputs, has_exited: &watch::Sender<bool>) {
    let mut has_exited = has_exited.subscribe();
    loop {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let is_drained = async {
            let _ = has_exited.wait_for(|has| *has).await;
            sleep(DRAIN_TIMEOUT).await;
        };
        let read = tokio::select! {
            biased;
            read = from.read_buf(&mut chunk) => read,
            () = is_drained => return,
        };
        match read {
            Ok(1..) => drop(outputs.send(Ok(pb::ExecOutput { output: Some(wrap(chunk)) })).await),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            // Reading a terminal fails once the terminal has closed.
            _ => return,
        }
    }
}
