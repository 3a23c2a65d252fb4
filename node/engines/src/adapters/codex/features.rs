//! Finds out which features the installed Codex has. Codex refuses to start if its arguments name one that it lacks.

use std::time::Instant;

use rove_os::sandbox::SandboxDir;
use tokio::runtime::Handle;

use crate::Protocol;
use crate::adapters::prelude::*;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// A launcher may stay the same while the Codex behind it changes.
const MAX_AGE: Duration = Duration::from_secs(600);

/// The feature lists, by command. The lock is held while Codex is asked, so that a round of tasks asks only once.
static FEATURE_LISTS: Mutex<BTreeMap<Vec<String>, FeatureList>> = Mutex::new(BTreeMap::new());

struct FeatureList {
    /// When the program's file last changed.
    changed_at: i64,
    asked_at: Instant,
    text: String,
}

/// Also false if Codex cannot be asked. Blocks.
pub(super) fn has(spec: &LaunchSpec, feature: &str) -> bool {
    feature_list(spec).is_some_and(|text| text.lines().any(|line| line.split_whitespace().next() == Some(feature)))
}

fn feature_list(spec: &LaunchSpec) -> Option<String> {
    // This runs outside any sandbox, so it must use no program or setting that a sandbox could have written.
    let scratch_home = spec.sandbox.as_ref().map(|_| tempfile::tempdir()).transpose().ok()?;
    let environment = match &scratch_home {
        Some(home) => {
            let path =
                spec.environment.path().filter(|folder| folder.is_absolute() && SandboxDir::of(folder).is_none());
            Environment::default().with_path(path).with("HOME", home.path())
        }
        None => spec.environment.clone(),
    };
    let folder = if scratch_home.is_some() { Path::new("/") } else { &spec.folder };
    let program = which::which_in(spec.command.program(), environment.get("PATH"), folder).ok()?;
    let file = program.canonicalize().ok()?;
    if SandboxDir::of(&program).is_some() || SandboxDir::of(&file).is_some() {
        return None;
    }
    let changed_at = file.metadata().ok()?.ctime();
    // A wrapper may need its own arguments to reach Codex, as `npx @openai/codex` does.
    let argv = match Protocol::of_program(spec.command.program()) {
        Some(Protocol::Codex) => vec![program.to_str()?.to_owned()],
        _ => spec.command.argv(&environment, folder).ok()?,
    };

    let mut lists = FEATURE_LISTS.lock();
    lists.retain(|_, known| known.asked_at.elapsed() < MAX_AGE);
    if let Some(known) = lists.get(&argv).filter(|known| known.changed_at == changed_at) {
        return Some(known.text.clone());
    }
    let text = Handle::try_current().ok()?.block_on(ask(&argv, &environment, folder)).unwrap_or_default();
    lists.insert(argv, FeatureList { changed_at, asked_at: Instant::now(), text: text.clone() });
    Some(text)
}

async fn ask(argv: &[String], environment: &Environment, folder: &Path) -> Option<String> {
    let (program, arguments) = argv.split_first()?;
    let mut command = environment.command(program);
    command.args(arguments).args(["features", "list"]).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(LIST_TIMEOUT, command.output()).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
