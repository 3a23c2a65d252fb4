//! The programs that tests run: ours, freshly built, and the system's.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// The absolute path of a packaged `rove`, to use in place of the workspace's.
const GIVEN_ROVE: &str = "ROVE_TESTS_EXECUTABLE";

/// One of the workspace's own executables. The first call builds them, so none is ever stale.
pub(crate) fn built(name: &str) -> &'static Path {
    static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(build);
    static GIVEN: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::var_os(GIVEN_ROVE).map(Into::into));
    assert!(GIVEN.iter().all(|path| path.ends_with("rove")), "{GIVEN_ROVE} has to name a file called rove");
    GIVEN
        .iter()
        .chain(BUILT.iter())
        .find(|path| path.ends_with(name))
        .unwrap_or_else(|| panic!("cargo built no {name}"))
}

fn build() -> Vec<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--bins", "--message-format=json-render-diagnostics"]);
    let is_spared = std::env::var_os(GIVEN_ROVE).is_some() && !cfg!(debug_assertions);
    cargo.arg(if is_spared { "--package=rove-tests" } else { "--workspace" });
    // With a test, dependencies get the features that `cargo test` gave them, and are not built a second time.
    cargo.arg(if cfg!(debug_assertions) { "--test=e2e" } else { "--profile=dist" });
    // Build scripts that watch the variables cargo gave this process would otherwise run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let output = cargo.current_dir(workspace).stderr(Stdio::inherit()).output().expect("cargo runs");
    assert!(output.status.success(), "the workspace does not build");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into()))
        .collect()
}

/// A program of the system. A missing one fails the test instead of skipping it.
pub fn tool(name: &str) -> PathBuf {
    which::which(name)
        .or_else(|_| which::which(Path::new("/usr/sbin").join(name)))
        .unwrap_or_else(|_| panic!("this test needs {name}; tests/run installs what the tests need"))
}

/// A program whose version `tests/run` pins, by its path in the folder where that installs them.
pub fn cached(program: &str) -> PathBuf {
    let from = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = from("XDG_CACHE_HOME").or_else(|| Some(from("HOME")?.join(".cache"))).expect("HOME is set");
    let program = cache.join("rove-tests").join(program);
    assert!(program.exists(), "this test needs {}; tests/run installs it", program.display());
    program
}
