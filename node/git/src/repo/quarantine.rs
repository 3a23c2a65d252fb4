//! Receives a pack in a temporary folder, so that an interrupted transfer leaves nothing in the repository.

use rove_runtime::prelude::*;
use tempfile::TempDir;

/// `git gc` also prunes old folders whose names begin with `tmp_`.
const PREFIX: &str = "tmp_objdir-rove-";

/// Keeps a new folder from being taken for abandoned before it has been locked.
static OPENING: Mutex<()> = Mutex::new(());

/// Dropping it removes the folder. All methods block.
pub(super) struct Quarantine {
    folder: TempDir,
    objects: PathBuf,
    _lock: File,
}

impl Quarantine {
    /// Also removes the folders that a killed node left in `objects`.
    pub(super) fn open(objects: PathBuf) -> io::Result<Self> {
        let _guard = OPENING.lock();
        for entry in fs::read_dir(&objects)?.flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX);
            if is_ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                // The next transfer tries again.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&objects)?;
        let lock = File::open(folder.path())?;
        // Where folders cannot be locked, none is ever taken for abandoned.
        let _ = lock.try_lock();
        fs::create_dir(folder.path().join("pack"))?;
        fs::create_dir(folder.path().join("info"))?;
        // A thin pack builds on the repository's own objects.
        fs::write(folder.path().join("info/alternates"), "..\n")?;
        Ok(Self { folder, objects, _lock: lock })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Moves the pack into the repository.
    pub(super) fn admit(self) -> io::Result<()> {
        let packs = self.objects.join("pack");
        fs::create_dir_all(&packs)?;
        let mut files = fs::read_dir(self.path().join("pack"))?.collect::<io::Result<Vec<_>>>()?;
        // Git finds a pack by its index, so the index moves last.
        files.sort_by_key(|file| file.path().extension().is_some_and(|extension| extension == "idx"));
        files.iter().try_for_each(|file| fs::rename(file.path(), packs.join(file.file_name())))
    }
}
