use base64::prelude::{BASE64_STANDARD, Engine};
use rove_git::worktree::confined::InnerPath;

use super::worktree_views::ViewedRepo;
use crate::api::verbs::prelude::*;

const MAX_PREVIEW_BYTES: usize = 5 << 20;

pub(crate) async fn worktree_file(call: Call, request: pb::WorktreeFileRequest) -> Result<pb::WorktreeFileReply> {
    let viewed = ViewedRepo::find(&call, &request.task_id, request.repo.as_deref()).await?;
    let path = request.path;
    let file = InnerPath::parse(&path)?.read(viewed.folder()?, MAX_PREVIEW_BYTES).await?;
    let file = file.ok_or_else(|| Error::new(Code::BadArgs, format!("the worktree has no file {path:?}")))?;
    if request.refuse_ignored {
        InnerPath::parse(&path)?.refuse_if_ignored(&viewed.open(&call).await?, viewed.base()).await?;
    }
    let mime = mime_of(&file.real_path).ok_or_else(|| {
        Error::new(Code::NotPreviewable, format!("{path:?} is not Markdown, HTML, an image or a PDF"))
            .hint("worktree-diff-file shows any text file.")
    })?;
    if file.size > MAX_PREVIEW_BYTES as u64 {
        let message = format!("{path:?} has {} bytes, and the limit is {MAX_PREVIEW_BYTES}", file.size);
        return Err(Error::new(Code::TooLarge, message));
    }
    let size = file.bytes.len() as u64;
    let base64 = BASE64_STANDARD.encode(file.bytes);
    Ok(pb::WorktreeFileReply { path, mime: mime.to_owned(), size, base64 })
}

fn mime_of(path: &Path) -> Option<&'static str> {
    Some(match path.extension()?.to_ascii_lowercase().to_str()? {
        "md" | "markdown" => "text/markdown",
        "html" | "htm" => "text/html",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "pdf" => "application/pdf",
        _ => return None,
    })
}
