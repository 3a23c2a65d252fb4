//! The file that lists which built-in plugins are installed.

use rove_proto::{BuiltIns, limits, without_bom};

use crate::basics::*;
use crate::save_json;

const MAX_BYTES: usize = 1 << 20;

fn file(home: &Home) -> PathBuf {
    home.state("builtin-mods.json")
}

pub async fn read_built_ins(home: &Home) -> Result<BuiltIns> {
    let file = file(home);
    blocking(move || {
        let read = match limits::read_text(&file, MAX_BYTES) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(BuiltIns::default());
            }
            read => read.and_then(|text| Ok(serde_json::from_str(without_bom(&text))?)),
        };
        read.map_err(|cause| Error::new(Code::BadSettings, format!("cannot read {}: {cause}", file.display())))
    })
    .await
}

pub async fn set_built_in(home: &Home, id: &str, is_installed: bool) -> Result<()> {
    let (mut all, home) = (read_built_ins(home).await?, home.clone());
    let has_changed = all.set(id, is_installed);
    let save = move || {
        let file = file(&home);
        home.prepare().and_then(|()| save_json(&file, &all)).describe(format_args!("write {}", file.display()))
    };
    if has_changed { blocking(save).await } else { Ok(()) }
}
