//! Carries the variables that an init script exports over to the engine.

use std::io::Read;
use std::os::fd::AsRawFd;

use rove_runtime::prelude::*;

const MAX_BYTES: u64 = 4 << 20;
/// These variables describe the script's shell, so the engine must not get them.
const SHELL_VARIABLES: [&[u8]; 4] = [b"_", b"PWD", b"OLDPWD", b"SHLVL"];

/// The file that the script writes its variables to. It has no name, because they may hold credentials.
pub(super) struct ExportsFile(pub File);

impl ExportsFile {
    /// If the script exports variables, creates the file and adds its path to the script's arguments.
    pub(super) async fn create_for(init: Option<&mut pb::InitStage>) -> Option<Self> {
        let init = init.filter(|init| init.exports)?;
        let file = blocking(|| Ok(tempfile::tempfile().ok())).await.ok().flatten();
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        init.argv.push(file.as_ref().map_or_else(|| "/dev/null".to_owned(), path));
        file.map(Self)
    }

    pub(super) async fn read(self) -> ExportedVariables {
        let read = move || {
            let mut listing = Vec::new();
            Ok(self.0.take(MAX_BYTES).read_to_end(&mut listing).map(|_| listing).unwrap_or_default())
        };
        ExportedVariables(blocking(read).await.unwrap_or_default())
    }
}

/// The output of `env -0`.
pub(super) struct ExportedVariables(Vec<u8>);

impl ExportedVariables {
    pub(super) fn apply_to(&self, env: &mut Vec<pb::Variable>) {
        for entry in self.0.split(|byte| *byte == 0) {
            let Some((name, value)) = memchr::memchr(b'=', entry).map(|equals| entry.split_at(equals)) else {
                continue;
            };
            if !SHELL_VARIABLES.contains(&name) {
                env.retain(|variable| variable.name != name);
                env.push(pb::Variable { name: name.to_vec(), value: value[1..].to_vec() });
            }
        }
    }
}
