//! Which ssh agent links and tasks get. The daemons outlive every login, and an old shell names an agent that has gone.

use std::io::Write;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::basics::*;

pub const VARIABLE: &str = "SSH_AUTH_SOCK";

const MAX_REMEMBERED: usize = 16;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// `SSH_AGENTC_REQUEST_IDENTITIES`, after its length.
const LIST_KEYS: [u8; 5] = [0, 0, 0, 1, 11];

/// Spares the file a write for each call from the same shell.
static LAST_NOTED: Mutex<Option<OsString>> = Mutex::const_new(None);

/// How far to go to find out whether an agent is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// Quick enough for every call.
    Listens,
    /// A forwarded agent still listens when the connection behind it has stalled.
    Answers,
}

/// The sockets' paths, newest first, one to a line.
fn list_file(home: &Home) -> PathBuf {
    home.state("ssh-agents")
}

fn sockets(list: &[u8]) -> impl Iterator<Item = &OsStr> {
    list.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(OsStr::from_bytes)
}

/// Remembers a caller's agent as the newest, unless it has gone.
pub async fn note(home: &Home, socket: &OsStr) {
    let mut last = LAST_NOTED.lock().await;
    if last.as_deref() == Some(socket) || !Path::new(socket).is_absolute() || connect(socket).await.is_none() {
        return;
    }
    let (home, socket) = (home.clone(), last.insert(socket.to_owned()).clone());
    if let Err(cause) = blocking(move || put_first(&home, &socket).describe("remember an ssh agent")).await {
        tracing::warn!("{cause}");
        *last = None;
    }
}

/// Remembers the agent that this process was started with.
pub async fn note_own(home: &Home) {
    if let Some(socket) = std::env::var_os(VARIABLE) {
        note(home, &socket).await;
    }
}

fn put_first(home: &Home, socket: &OsStr) -> io::Result<()> {
    let list = std::fs::read(list_file(home)).unwrap_or_default();
    let others = sockets(&list).filter(|other| *other != socket && Path::new(other).exists());
    let kept: Vec<_> = [socket].into_iter().chain(others).take(MAX_REMEMBERED).map(OsStr::as_bytes).collect();
    let mut draft = tempfile::NamedTempFile::new_in(home.state(""))?;
    draft.write_all(&kept.join(&b'\n'))?;
    Ok(draft.persist(list_file(home)).map(drop)?)
}

/// The first agent that is there, of `preferred`, the remembered ones and `fallback`.
pub async fn choose(
    home: &Home,
    preferred: Option<&OsStr>,
    fallback: Option<&OsStr>,
    check: Check,
) -> Option<OsString> {
    let list = tokio::fs::read(list_file(home)).await.unwrap_or_default();
    let remembered = sockets(&list).filter(|socket| Some(*socket) != preferred);
    let candidates: Vec<_> = preferred.into_iter().chain(remembered).chain(fallback).collect();
    let mut silent = None;
    for socket in candidates {
        let Some(stream) = connect(socket).await else { continue };
        if check == Check::Listens || timeout(ANSWER_TIMEOUT, ask(stream)).await.is_ok_and(|asked| asked.is_ok()) {
            return Some(socket.to_owned());
        }
        // It may only be slow, or be waiting for a person to unlock it.
        silent = silent.or(Some(socket));
    }
    silent.map(OsStr::to_owned)
}

async fn connect(socket: &OsStr) -> Option<UnixStream> {
    UnixStream::connect(socket).await.ok()
}

async fn ask(mut agent: UnixStream) -> io::Result<u32> {
    agent.write_all(&LIST_KEYS).await?;
    agent.read_u32().await
}
