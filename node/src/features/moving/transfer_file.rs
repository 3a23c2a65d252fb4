//! The files of a move that git does not carry. They are streamed, and identified by number, never by name.

use async_stream::try_stream;
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::MoveTicket;
use crate::features::prelude::*;

const CHUNK_BYTES: usize = 128 << 10;

fn folder(core: &Core, ticket: &MoveTicket) -> PathBuf {
    core.home.state("moves").join(ticket.id.as_str())
}

pub(crate) fn file(core: &Core, ticket: &MoveTicket, number: u32) -> PathBuf {
    folder(core, ticket).join(number.to_string())
}

pub(super) async fn clear(core: &Core, ticket: &MoveTicket) {
    // A move that ended early has no folder.
    let _ = fs::remove_dir_all(folder(core, ticket)).await;
}

pub(crate) fn read(file: PathBuf, size: u64) -> impl Stream<Item = Result<Vec<u8>>> {
    try_stream! {
        let reading = format!("read {}", file.display());
        let mut source = File::open(&file).await.describe(&reading)?.take(size);
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            if source.read_buf(&mut chunk).await.describe(&reading)? == 0 {
                break;
            }
            yield chunk;
        }
    }
}

/// Writes exactly `size` bytes to a private file and syncs it. On failure, `file` is left as it was.
pub(crate) async fn store(file: &Path, size: u64, mut chunks: impl Stream<Item = Vec<u8>> + Unpin) -> Result<()> {
    let draft = file.with_extension(format!("{}.part", ids::fresh::<String>()));
    let written = async {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file)).await?;
        let mut sink = File::options().write(true).create_new(true).mode(0o600).open(&draft).await?;
        let mut received = 0;
        while received <= size
            && let Some(chunk) = chunks.next().await
        {
            received += chunk.len() as u64;
            sink.write_all(&chunk).await?;
        }
        if received != size {
            return Err(std::io::Error::other(format!("{received} bytes came, in place of {size}")));
        }
        sink.flush().await?;
        sink.sync_all().await?;
        fs::rename(&draft, file).await
    };
    let Err(cause) = written.await else { return Ok(()) };
    let _ = fs::remove_file(&draft).await;
    Err(Error::new(Code::TransferFailed, format!("cannot write {}: {cause}", file.display())))
}

/// Like [`store`], but reads from a file, which may be on another disk.
pub(super) async fn copy(from: &Path, to: &Path) -> Result<()> {
    let size = fs::metadata(from).await.describe(format!("read {}", from.display()))?.len();
    let chunks = read(from.to_owned(), size).filter_map(|chunk| std::future::ready(chunk.ok()));
    store(to, size, chunks.boxed()).await
}
