//! Upgrades the host without ending a session: the host writes its state to a nameless file, and executes the new
//! build.
//!
//! The process stays the same, so it is still the parent of every engine, and holds the same lock and socket.

use std::convert::Infallible;
use std::io::{Read, Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use prost::Message;
use rove_proto::pb::Stage;
use rove_runtime::prelude::*;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::device::{Pty, Size};
use crate::draft::Draft;
use crate::exports::ExportsFile;
use crate::repaint::{repaint, unfinished};
use crate::ring::Ring;
use crate::screen::Screen;
use crate::session::{Session, SessionRecord};

/// This variable holds the descriptor of the file with the state.
const VARIABLE: &str = "ROVE_PTY_HANDOVER";

/// Tells one installed executable from the next.
pub(super) fn identity(executable: &Path) -> Option<(u64, u64, i64)> {
    executable.metadata().ok().map(|file| (file.dev(), file.ino(), file.mtime()))
}

/// The state that the previous build handed over, if this process was upgraded.
pub(super) fn received() -> io::Result<Option<pb::HostState>> {
    let Some(number) = std::env::var(VARIABLE).ok().and_then(|number| number.parse().ok()) else { return Ok(None) };
    let mut state = Vec::new();
    File::from(inherit(number)?).read_to_end(&mut state)?;
    Ok(Some(pb::HostState::decode(state.as_slice())?))
}

/// Takes ownership of a descriptor that the handover names. Each descriptor is named only once.
pub(super) fn inherit(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the last executable left it open for this one, in which nothing else owns it.
    let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
    fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
    Ok(descriptor)
}

/// Returns only on failure. It blocks, because no session may change between being read and the exec.
pub(super) fn execute(
    successor: &Path,
    [lock, listener]: [BorrowedFd<'_>; 2],
    sessions: Vec<pb::HandedSession>,
    open_files: Option<u64>,
) -> io::Result<Infallible> {
    let of_sessions = sessions.iter().flat_map(|it| [it.master, it.slave, it.exports, it.lingering]).flatten();
    let mut kept: Vec<_> = of_sessions.chain([lock.as_raw_fd(), listener.as_raw_fd()]).collect();
    let mut file = nameless_file()?;
    let state = pb::HostState { lock: lock.as_raw_fd(), listener: listener.as_raw_fd(), sessions, open_files };
    file.write_all(&state.encode_to_vec())?;
    file.rewind()?;
    kept.push(file.as_raw_fd());
    for number in kept {
        // SAFETY: its owner cannot have run since the number was taken. If the exec fails, programs still get none of
        // these, since each start closes all but its own.
        fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::empty())?;
    }
    Err(Command::new(successor).env(VARIABLE, file.as_raw_fd().to_string()).exec())
}

/// The file is in memory where possible, because the state holds callers' variables and the disk may be full.
fn nameless_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("rove-handover", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

impl Session {
    /// Whether the session has ended, or is in the middle of a stage with nobody typing.
    pub(super) fn can_be_handed_over(&self, is_unreaped: impl Fn(u32) -> bool) -> bool {
        let state = self.state();
        let runs = state.pty.is_some() && !state.ending && state.pid.is_some_and(is_unreaped);
        (runs || state.stage == Stage::Ended) && self.keyboard.try_lock().is_ok() && self.pastes.try_lock().is_ok()
    }

    /// Call it only if [`Self::can_be_handed_over`].
    pub(super) fn to_handover(&self) -> pb::HandedSession {
        let info = self.lasting_info();
        let mut state = self.state();
        let pastes = self.pastes.try_lock().map(|pastes| pastes.clone()).unwrap_or_default();
        let cut_short = unfinished(&state.ring.last(super::viewer::MAX_UNFINISHED_BYTES)).to_vec();
        let descriptors = state.pty.as_ref().map(|pty| pty.descriptors());
        pb::HandedSession {
            info: Some(pb::SessionInfo { pid: state.pid, ..info }),
            stages: state.request.clone().filter(|_| state.stage != Stage::Ended),
            master: descriptors.map(|(master, _)| master),
            slave: descriptors.map(|(_, slave)| slave),
            exports: state.exports.as_ref().map(|file| file.0.as_raw_fd()),
            lingering: state.lingering.upgrade().map(|master| master.as_raw_fd()),
            scrollback: state.ring.read(0, usize::MAX),
            picture: state.screen.as_mut().map(|screen| [repaint(screen), cut_short].concat()),
            size: Some(state.size().into()),
            last_lines: Some(pb::Lines {
                lines: state.last_lines.lines.clone(),
                truncated: state.last_lines.truncated,
                ..Default::default()
            }),
            hooks: state.hooks.iter().cloned().collect(),
            pastes: pastes.into_iter().map(|(id, reply)| pb::HandedPaste { id, reply: Some(reply) }).collect(),
            draft_lapses: None,
            typing: Some(state.draft.0),
            sids: state.sids.clone(),
            folder: state.folder.clone().map(|folder| folder.into_os_string().into_vec()),
        }
    }

    pub(super) async fn from_handover(handed: pb::HandedSession) -> io::Result<Arc<Self>> {
        let (info, last) = (handed.info.unwrap_or_default(), handed.last_lines.unwrap_or_default());
        let (stage, pid, total_bytes) = (info.stage(), info.pid, info.total_bytes);
        let session = Self::recorded(SessionRecord { info, lines: last.lines, truncated: last.truncated });
        let pastes = handed.pastes.into_iter().map(|paste| (paste.id, paste.reply.unwrap_or_default()));
        session.pastes.lock().await.extend(pastes);

        let mut state = session.state();
        (state.stage, state.pid, state.request) = (stage, pid, handed.stages);
        if let Some((master, slave)) = handed.master.zip(handed.slave) {
            state.pty = Some(Arc::new(Pty::of(inherit(master)?, inherit(slave)?)?));
        }
        state.exports = handed.exports.map(inherit).transpose()?.map(|file| ExportsFile(file.into()));
        if let Some(master) = handed.lingering {
            state.lingering = super::device::keep_draining(inherit(master)?)?;
        }
        state.ring = Ring::emptied_at(total_bytes.saturating_sub(handed.scrollback.len() as u64));
        state.ring.push(&handed.scrollback);
        if let Some(picture) = handed.picture {
            let size = handed.size.and_then(Size::asked).unwrap_or(Size::INITIAL);
            state.screen.insert(Screen::new(size, 0)).feed(&picture);
        }
        (state.hooks, state.sids) = (handed.hooks.into(), handed.sids);
        state.draft = Draft::from_handover(handed.typing, handed.draft_lapses.is_some());
        state.folder = handed.folder.map(|folder| PathBuf::from(OsString::from_vec(folder)));
        drop(state);
        Ok(session)
    }
}
