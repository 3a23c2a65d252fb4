//! Carries the variables that an init script exports over to the engine.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rove_proto::{blocking, pb};

const MAX_BYTES: u64 = 4 << 20;
/// These describe the script's shell, and not the engine's.
const OF_THE_SHELL: [&[u8]; 4] = [b"_", b"PWD", b"OLDPWD", b"SHLVL"];

/// A file with no name, since the variables may hold credentials.
pub(super) struct Exports(File);

impl From<OwnedFd> for Exports {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl AsRawFd for Exports {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Exports {
    /// Tells a script that wants to export where to write.
    pub(super) async fn offer(init: Option<&mut pb::InitStage>) -> Option<Self> {
        let init = init.filter(|init| init.exports)?;
        let file = blocking(|| Ok(tempfile::tempfile().ok())).await.ok().flatten();
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        init.argv.push(file.as_ref().map_or_else(|| "/dev/null".to_owned(), path));
        file.map(Self)
    }

    pub(super) async fn read(self) -> Exported {
        let read = move || {
            let mut listing = Vec::new();
            Ok(self.0.take(MAX_BYTES).read_to_end(&mut listing).map(|_| listing).unwrap_or_default())
        };
        Exported(blocking(read).await.unwrap_or_default())
    }
}

/// What `env -0` printed.
pub(super) struct Exported(Vec<u8>);

impl Exported {
    pub(super) fn apply_to(&self, env: &mut Vec<pb::Variable>) {
        for entry in self.0.split(|byte| *byte == 0) {
            let Some((name, value)) = memchr::memchr(b'=', entry).map(|equals| entry.split_at(equals)) else {
                continue;
            };
            if !OF_THE_SHELL.contains(&name) {
                env.retain(|variable| variable.name != name);
                env.push(pb::Variable { name: name.to_vec(), value: value[1..].to_vec() });
            }
        }
    }
}
