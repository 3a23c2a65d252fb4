//! The programs that a sandbox sees beyond the system's: its engine, and those that the settings name.

use std::io::Read;

use crate::tasks::prelude::*;

/// Refuses a path that would show the user's home or Rove's state.
pub(crate) async fn read_only_paths(home: &Home, settings: &Settings, login: &Environment) -> Result<Vec<PathBuf>> {
    let real = async |path: PathBuf| tokio::fs::canonicalize(&path).await.unwrap_or(path);
    let mut paths = Vec::new();
    for given in settings.get(settings::SANDBOX_READ_ONLY_PATHS)? {
        let path = given.strip_prefix("~").map_or_else(|_| given.clone(), |rest| login.home().join(rest));
        let (shown, user_home) = (real(path.clone()).await, real(login.home()).await);
        let own = [real(home.state("")).await, real(home.socket("")).await];
        let trouble = if path.is_relative() {
            "is not an absolute path"
        } else if user_home.starts_with(&shown) {
            "holds your home"
        } else if own.iter().any(|own| own.starts_with(&shown) || shown.starts_with(own)) {
            "holds Rove's own files"
        } else {
            paths.push(path);
            continue;
        };
        let message = format!("{} in the setting sandbox.readOnlyPaths {trouble}", given.display());
        return Err(Error::new(Code::BadSettings, message));
    }
    Ok(paths)
}

/// The paths that a program needs: its file or npm package, and its interpreter, which is linked onto the PATH. Blocks.
pub(super) fn needed_by(program: Option<&Path>, login: &Environment, sandbox_dir: &SandboxDir) -> Vec<PathBuf> {
    let Some(program) = program.filter(|program| program.is_absolute() && SandboxDir::of(program).is_none()) else {
        return Vec::new();
    };
    let package = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let mut needed = vec![package.unwrap_or(program).to_owned()];
    if let Some(name) = interpreter(program)
        && let Ok(found) = which::which_in(&name, login.get("PATH"), "/")
        && let Ok(real) = found.canonicalize()
    {
        let link = sandbox_dir.kit().bin().join(name);
        // Without the link, the engine itself says what it lacks.
        let _ = (fs::remove_file(&link), std::os::unix::fs::symlink(&real, &link));
        needed.push(real);
    }
    needed
}

/// The `node` of `#!/usr/bin/env node`.
fn interpreter(program: &Path) -> Option<String> {
    let mut start = Vec::new();
    std::fs::File::open(program).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(&start).lines().next()?.strip_prefix("#!/usr/bin/env ")?.to_owned();
    line.split_whitespace().find(|word| !word.starts_with('-')).filter(|name| !name.contains('/')).map(str::to_owned)
}
