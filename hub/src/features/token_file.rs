//! A secret token in a file that only its owner can read.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rove_proto::{Describe, Result, blocking, limits, without_bom};

const LEAST_TOKEN_CHARS: usize = 32;
const MAX_TOKEN_BYTES: usize = 1_024;

pub(crate) async fn read_or_create(file: PathBuf) -> Result<String> {
    let fresh = rove_proto::fresh_secret()?;
    blocking(move || keep(&file, &fresh).describe(format_args!("use the token in {}", file.display()))).await
}

fn keep(file: &Path, fresh: &str) -> io::Result<String> {
    let folder = file.parent().unwrap_or(Path::new("/"));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{fresh}")?;
    match draft.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error),
        _ => fs::set_permissions(file, Permissions::from_mode(0o600))?,
    }
    match without_bom(&limits::read_text(file, MAX_TOKEN_BYTES)?).trim() {
        token if token.len() >= LEAST_TOKEN_CHARS => Ok(token.to_owned()),
        _ => Err(io::Error::other(format!("it has under {LEAST_TOKEN_CHARS} characters; remove it for a new one"))),
    }
}
