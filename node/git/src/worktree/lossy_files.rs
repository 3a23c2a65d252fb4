//! Finds the files that git would not restore byte for byte, because a clean filter or line-end conversion drops bytes.

use super::difference::index_entry;
use super::filters::LOSSLESS;
use super::snapshot::Index;
use crate::repo::StatusEntry;
use crate::worktree::prelude::*;

const PATHS_PER_COMMAND: usize = 100;
const CONVERTING: [&[u8]; 5] = [b"filter", b"text", b"eol", b"crlf", b"ident"];

/// The tracked files that a filter makes look unchanged, though checking them out would give other bytes.
pub(super) async fn hidden_edits(index: &mut Index, changes: &[StatusEntry]) -> Result<Vec<PathBuf>> {
    let suspects = suspects(index, changes).await?;
    edited(index, suspects).await
}

/// The filtered files that look unchanged but differ from their blobs. Runs no filter.
pub(super) async fn suspects(index: &Index, changes: &[StatusEntry]) -> Result<Vec<PathBuf>> {
    let unfiltered = ["!filter".into(), "-filter".into()].into_iter().chain(LOSSLESS.map(|it| format!("filter={it}")));
    let list = index.command("ls-files").env("GIT_LITERAL_PATHSPECS", "0").args(["--stage", "-z", "--"]);
    let listed = list.args(unfiltered.map(|attribute| format!(":(exclude,attr:{attribute})"))).bytes().await?;
    let changed: HashSet<_> = changes.iter().map(|change| &change.path).collect();
    let parse = |record: &[u8]| {
        let (entry, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let blob = str::from_utf8(entry).ok()?.strip_prefix("100")?.split(' ').nth(1)?;
        Some((path_from(&path[1..]), blob.to_owned())).filter(|(path, _)| !changed.contains(path))
    };
    let mut filtered: Vec<_> = nul_separated(&listed).filter_map(parse).collect();
    let present = disk::run(index.files(), move |root| {
        filtered.retain(|(path, _)| disk::is_file(&root.join(path)));
        Ok(filtered.into_iter().unzip())
    });
    let (paths, blobs): (Vec<PathBuf>, Vec<String>) = present.await.describe("look at the filtered files")?;
    let on_disk = raw_ids(index, &paths).await?;
    Ok(paths.into_iter().zip(on_disk).zip(blobs).filter(|((_, raw), blob)| raw != blob).map(|it| it.0.0).collect())
}

/// The `paths` that differ from what checking them out would give.
pub(super) async fn edited(index: &mut Index, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(paths);
    }
    let on_disk = raw_ids(index, &paths).await?;
    let folder = index.scratch_folder().await?;
    let check_out = index.command("checkout-index").arg("--prefix").arg(folder.join("")).args(["-z", "--stdin"]);
    if check_out.input(&paths).run().await.is_err() {
        return Ok(paths);
    }
    let fresh = raw_ids(index, &paths.iter().map(|path| folder.join(path)).collect::<Vec<_>>()).await?;
    Ok(paths.into_iter().zip(on_disk).zip(fresh).filter(|((_, raw), fresh)| raw != fresh).map(|it| it.0.0).collect())
}

/// The ids that the files would have if they were stored as they are.
async fn raw_ids(index: &Index, paths: &[PathBuf]) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for chunk in paths.chunks(PATHS_PER_COMMAND) {
        ids.extend(index.command("hash-object").args(["--no-filters", "--"]).args(chunk).lines().await?);
    }
    Ok(ids)
}

/// Stores the `paths` that git would alter exactly as they are on disk. Returns a line of `update-index --index-info`
/// for each.
pub(super) async fn store_lossy(index: &Index, paths: &[PathBuf]) -> Result<Vec<OsString>> {
    let (converted, mut in_lfs) = converted(index, paths).await?;
    // `git lfs prune` keeps nothing for Rove's refs. Checking out leaves a file alone if it is not a pointer.
    in_lfs.retain(|_| index.outlasts_files());
    let mut lossy = Vec::from_iter(regular_files(index, in_lfs).await);
    let converted = Vec::from_iter(regular_files(index, converted).await);
    for chunk in converted.chunks(PATHS_PER_COMMAND) {
        let paths = || chunk.iter().map(|(path, _)| path);
        let hash = |options: &[&str]| index.command("hash-object").args(options).arg("--").args(paths()).lines();
        // The blob is written, because a filter that encrypts with a salt gives a different blob each time.
        let (cleaned, raw) = tokio::try_join!(hash(&["--filters", "-w"]), hash(&["--no-filters"]))?;
        for ((file, cleaned), raw) in chunk.iter().zip(cleaned).zip(raw) {
            if cleaned != raw && !round_trips(index, &file.0, &cleaned).await? {
                lossy.push(file.clone());
            }
        }
    }
    let mut entries = Vec::new();
    for chunk in lossy.chunks(PATHS_PER_COMMAND) {
        let store = index.command("hash-object").args(["-w", "--no-filters", "--"]);
        for ((path, mode), blob) in chunk.iter().zip(store.args(chunk.iter().map(|(path, _)| path)).lines().await?) {
            entries.push(index_entry(&format!("{mode} {blob}"), path));
        }
    }
    Ok(entries)
}

/// The paths that git converts, and separately the paths that Git LFS handles.
async fn converted(index: &Index, paths: &[PathBuf]) -> Result<(BTreeSet<PathBuf>, BTreeSet<PathBuf>)> {
    if paths.is_empty() {
        return Ok(Default::default());
    }
    let (listed, line_ends) = tokio::try_join!(
        index.command("check-attr").args(["--all", "-z", "--stdin"]).input(paths).bytes(),
        index.command("config").args(["--get", "core.autocrlf"]).optional_text(),
    )?;
    let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
    let having = |test: fn(&[u8], &[u8]) -> bool| -> BTreeSet<_> {
        fields.chunks_exact(3).filter(|it| test(it[1], it[2])).map(|it| path_from(it[0])).collect()
    };
    let all = match line_ends.is_some_and(|setting| setting != "false") {
        true => paths.iter().cloned().collect(),
        false => having(|name, _| CONVERTING.contains(&name)),
    };
    let in_lfs = having(|name, value| name == b"filter" && value == b"lfs");
    Ok((&all - &in_lfs, in_lfs))
}

/// The `paths` that are regular files, with their modes.
async fn regular_files(index: &Index, paths: BTreeSet<PathBuf>) -> BTreeMap<PathBuf, &'static str> {
    let mut modes = BTreeMap::new();
    for path in paths {
        let file = tokio::fs::symlink_metadata(index.files().join(&path)).await.ok().filter(|file| file.is_file());
        modes.extend(file.map(|file| (path, if file.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" })));
    }
    modes
}

async fn round_trips(index: &Index, path: &Path, blob: &str) -> Result<bool> {
    let mut place = OsString::from("--path=");
    place.push(path);
    let checked_out = index.repo().read("cat-file").arg("--filters").arg(place).arg(blob).bytes().await;
    let on_disk = disk::run(&index.files().join(path), |file| rove_os::sandbox::read(file, 1 << 40)).await;
    let on_disk = on_disk.describe(format!("read {}", path.display()))?;
    Ok(checked_out.is_ok_and(|bytes| bytes == on_disk))
}
