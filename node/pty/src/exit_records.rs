//! Keeps one small file for each session, so that its exit can be read after the host has gone. An open or frozen
//! session also has its [`scrollback`](super::scrollback) in a file beside that one.

use prost::Message;
use rove_runtime::prelude::*;
use sha2::{Digest, Sha256};

use crate::saved_output::SavedOutput;
use crate::session::{Session, SessionRecord};

const SCROLLBACK: &str = "out";

#[derive(Clone)]
pub(super) struct ExitRecords {
    folder: PathBuf,
}

impl ExitRecords {
    pub(super) fn of(home: &Home) -> Self {
        Self { folder: home.state("pty-exits") }
    }

    /// Every record, as an ended session, the oldest first. Blocks.
    pub(super) fn read(&self) -> Vec<SessionRecord> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut records: Vec<_> =
            files.filter(|path| path.extension().is_none()).filter_map(|path| read_file(&path)).collect();
        records.sort_by_cached_key(|record| record.info.exit.as_ref().map(|exit| exit.at.clone()));
        records
    }

    /// Like [`Self::read`], and saves the exits that had to be guessed, so that their times stay the same.
    pub(super) async fn load(&self) -> Result<Vec<SessionRecord>> {
        let exits = self.clone();
        let records = blocking(move || Ok(exits.read())).await?;
        for record in &records {
            if record.info.exit.as_ref().is_some_and(pb::Exit::at_approximate) {
                self.save(record).await;
            }
        }
        Ok(records)
    }

    /// Loads an ended session with its saved scrollback. The result serves one read, so a frozen session takes no
    /// memory.
    pub(super) async fn load_session(&self, key: &str) -> Result<Option<Arc<Session>>> {
        let (record, scrollback) = (self.path(key), self.scrollback(key));
        blocking(move || {
            let session = read_file(&record).map(Session::recorded);
            if let Some((session, saved)) = session.as_ref().zip(SavedOutput::read(&scrollback)) {
                session.state().restore(&saved);
            }
            Ok(session)
        })
        .await
    }

    pub(super) async fn save(&self, record: &SessionRecord) {
        let (folder, path) = (self.folder.clone(), self.path(&record.info.key));
        let stored = pb::Lines {
            lines: record.lines.clone(),
            truncated: record.truncated,
            info: Some(record.info.clone()),
            ..Default::default()
        };
        change(move || {
            let draft = path.with_extension("new");
            fs::create_dir_all(folder)?;
            fs::write(&draft, stored.encode_to_vec())?;
            fs::rename(draft, path)
        })
        .await;
    }

    pub(super) async fn remove(&self, key: &str) {
        self.remove_scrollback(key).await;
        remove_file(self.path(key)).await;
    }

    pub(super) async fn remove_scrollback(&self, key: &str) {
        remove_file(self.scrollback(key)).await;
    }

    pub(super) fn scrollback(&self, key: &str) -> PathBuf {
        self.path(key).with_extension(SCROLLBACK)
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(Sha256::digest(key)[..16].iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }
}

async fn remove_file(path: PathBuf) {
    change(move || fs::remove_file(path).if_found().map(drop)).await;
}

/// A full disk must not stop a session, so a failure is only logged.
async fn change(work: impl FnOnce() -> io::Result<()> + Send + 'static) {
    if let Err(cause) = tokio::task::spawn_blocking(work).await.unwrap_or_else(|panic| Err(panic.into())) {
        tracing::warn!(%cause, "cannot update an exit record");
    }
}

fn read_file(path: &Path) -> Option<SessionRecord> {
    let pb::Lines { lines, truncated, info, .. } = pb::Lines::decode(fs::read(path).ok()?.as_slice()).ok()?;
    let mut info = info?;
    // With no exit of its own, the session ended when its host died.
    info.frozen |= info.exit.is_none();
    if info.frozen {
        info.total_bytes = info.total_bytes.max(SavedOutput::end(&path.with_extension(SCROLLBACK)).unwrap_or(0));
    }
    info.exit.get_or_insert_with(|| pb::Exit {
        at: time::iso(time::now()),
        at_approximate: Some(true),
        layer: pb::ExitLayer::Pty.into(),
        ..Default::default()
    });
    info.set_stage(pb::Stage::Ended);
    Some(SessionRecord { info, lines, truncated })
}
