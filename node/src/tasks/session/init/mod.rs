//! Sets up a new worktree with `.rove/init.sh` and `.rove/init-prompt.md`, or else with what `rove repo set` has
//! stored.

pub(crate) mod approval;
pub(crate) mod interpreter;
mod outcome;

use rove_git::worktree::CloneList;
use rove_os::sandbox;
use rove_proto::rpc::MAX_REQUEST_BYTES;
use rove_proto::user_text;

use self::interpreter::Interpreter;
pub(crate) use self::outcome::{failure, follow, note_failed_start, note_failure, note_start, wait_for_script};
use crate::model::supervision::{Init, StartupProblem};
use crate::tasks::prelude::*;

const SCRIPT: &str = ".rove/init.sh";
const SCRIPT_COPY: &str = ".rove/.init-copy.sh";
const SCRIPT_TIMEOUT_MS: u32 = 120_000;

/// What runs before an engine starts.
#[derive(Default)]
pub(crate) struct PreparedScript {
    pub stage: Option<pb::InitStage>,
    /// Why the worktree's script is not run, and what to do about that.
    pub refusal: Option<String>,
}

impl PreparedScript {
    pub(super) fn state(&self, generation: &str) -> Option<Init> {
        let refused = self.refusal.clone().map(|note| Init::NotApproved(StartupProblem { at: time::now(), note }));
        refused.or_else(|| self.stage.as_ref().map(|_| Init::Running { generation: generation.to_owned() }))
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepoConfig {
    init_script: Option<String>,
    init_prompt: Option<String>,
}

impl RepoConfig {
    fn of(settings: &Settings, task: &Task) -> Result<Self> {
        let mut all: HashMap<PathBuf, Self> = settings.get(settings::REPO_CONFIGS.read_as())?;
        Ok(all.remove(&task.checkout().repo).unwrap_or_default())
    }
}

/// Prepares the script, unless it has already succeeded here. It always runs at the top of the worktree.
pub(super) async fn prepare(core: &Core, settings: &Settings, task: &Task) -> Result<PreparedScript> {
    if task.workspace.backend != Backend::Worktree {
        return Ok(PreparedScript::default());
    }
    if core.store.tab(&task.first_tab()).is_none_or(|tab| tab.run.is_none()) && clones_folders(settings, task) {
        CloneList::text(task.checkout()).await?;
    }
    if tokio::fs::try_exists(marker(&core.home, task)).await.unwrap_or(false) {
        return Ok(PreparedScript::default());
    }
    prepare_anew(core, settings, task).await
}

/// Prepares the script, whether or not it has succeeded before.
pub(crate) async fn prepare_anew(core: &Core, settings: &Settings, task: &Task) -> Result<PreparedScript> {
    let (home, checkout) = (&core.home, task.checkout());
    let (marker, top) = (marker(home, task), checkout.path.to_string_lossy());
    let (argv, exports) = match read_script(task).await? {
        Some(script) => {
            // A script in a sandbox needs no approval, since it can reach nothing of the user's.
            if task.sandbox_dir().is_none()
                && !approval::may_run(home, &core.git(&[]).await, &checkout.repo, &script).await
            {
                return Ok(PreparedScript { stage: None, refusal: Some(not_approved(task)) });
            }
            let file = checkout.path.join(SCRIPT);
            let saved = blocking(move || Ok(sandbox::read(&file, MAX_REQUEST_BYTES))).await?;
            let is_clean = saved.is_ok_and(|saved| saved == script.as_bytes());
            let interpreter = Interpreter::of(&script);
            // A shell would take a byte-order mark or a carriage return as part of a command.
            match is_clean || !interpreter.is_shell() {
                true => (interpreter.run_file(&top, SCRIPT), false),
                false => (interpreter.run_copy(&top, SCRIPT_COPY, &script), false),
            }
        }
        None => {
            let stored = RepoConfig::of(settings, task)?.init_script.filter(|script| !script.trim().is_empty());
            let Some(script) = stored.as_deref().map(user_text::clean) else { return Ok(PreparedScript::default()) };
            let interpreter = Interpreter::of(&script);
            // The file for the exported variables would be outside a sandbox.
            let exports = interpreter.is_shell() && task.sandbox_dir().is_none();
            (interpreter.run_text(&top, &script, exports), exports)
        }
    };
    tokio::fs::create_dir_all(home.state("worktree-init")).await.describe("make room for the init script's marker")?;
    let success_marker = marker.to_string_lossy().into_owned();
    let stage = pb::InitStage { argv, timeout_ms: SCRIPT_TIMEOUT_MS, success_marker, exports };
    Ok(PreparedScript { stage: Some(stage), refusal: None })
}

fn not_approved(task: &Task) -> String {
    format!(
        "{SCRIPT} was not run, since your own checkout does not have this script. Read it, and approve it for the next \
         start with: rove api init-approve --task-id {}",
        task.id
    )
}

/// What to tell an agent on another machine about the script, which Rove does not run for it.
pub(crate) async fn advice_for_remote_agent(core: &Core, task: &Task) -> Option<String> {
    let script = match read_script(task).await {
        Ok(script) => script.filter(|script| !script.trim().is_empty())?,
        Err(refusal) => return Some(format!("Do not run `{SCRIPT}`, and tell the person: {}", refusal.message)),
    };
    let git = core.git(&[]).await;
    if !approval::may_run(&core.home, &git, &task.checkout().repo, &script).await {
        return Some(format!("Do not run `{SCRIPT}` unless the person asks you to: they have not approved it."));
    }
    let line = Interpreter::of(&script).line(SCRIPT)?;
    Some(format!("Nothing has set the worktree up yet. Run `rx {line}` before you first build."))
}

/// Approves the worktree's script, and returns its text.
pub(crate) async fn approve(core: &Core, task: &Task) -> Result<String> {
    let missing = || Error::new(Code::FileNotFound, format!("the task's worktree has no {SCRIPT}"));
    let script = read_script(task).await?.ok_or_else(missing)?;
    approval::record(&core.home, &task.checkout().repo, &approval::digest(&script)).await?;
    outcome::note_approval(core, &task.id).await;
    Ok(script)
}

fn clones_folders(settings: &Settings, task: &Task) -> bool {
    let is_cut = task.workspace.backend == Backend::Worktree && task.workspace.fork_of.is_none();
    is_cut && task.sandbox_dir().is_none() && settings.get(settings::CLONE_IGNORED) != Ok(false)
}

/// Warnings about the lines of `.rove/clone-dirs`, for the caller that made the task.
pub(crate) async fn clone_warnings(core: &Core, task: &Task) -> Vec<String> {
    let mut warnings = Vec::new();
    for part in task.parts_on_disk() {
        // Most repositories have no list, so that is checked first.
        if CloneList::text(part.checkout).await.is_ok_and(|text| text.is_none())
            || !Settings::read(&core.home).await.is_ok_and(|settings| clones_folders(&settings, task))
        {
            continue;
        }
        let checked = CloneList::check(&core.git(&[]).await, part.checkout).await;
        warnings.extend(checked.unwrap_or_else(|refusal| vec![refusal.message.clone()]));
    }
    warnings
}

/// Marks the script as done, for a worktree that another program has set up.
pub(crate) async fn skip_init(home: &Home, task: &Task) -> std::io::Result<()> {
    tokio::fs::create_dir_all(home.state("worktree-init")).await?;
    tokio::fs::write(marker(home, task), "").await
}

/// Forgets that the script has run, for a worktree that is being removed or made again.
pub(crate) async fn forget_init(home: &Home, task: &Task) {
    // Most tasks have no marker.
    let _ = tokio::fs::remove_file(marker(home, task)).await;
}

/// The first message for an engine that is started without one.
pub(crate) async fn init_prompt(home: &Home, task: &Task) -> Result<Option<String>> {
    let prompt = match read(&task.checkout().path.join(".rove/init-prompt.md")).await? {
        None => RepoConfig::of(&Settings::read(home).await?, task)?.init_prompt.as_deref().map(user_text::clean),
        saved => saved,
    };
    Ok(prompt.map(|saved| saved.trim_end().to_owned()).filter(|prompt| !prompt.is_empty()))
}

fn marker(home: &Home, task: &Task) -> PathBuf {
    home.state("worktree-init").join(task.id.as_str())
}

async fn read_script(task: &Task) -> Result<Option<String>> {
    read(&task.checkout().path.join(SCRIPT)).await
}

async fn read(file: &Path) -> Result<Option<String>> {
    worktree::read_user_file(file, MAX_REQUEST_BYTES).await
}
