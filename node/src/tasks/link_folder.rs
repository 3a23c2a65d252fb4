//! The folder that an agent runs in when its files are on another machine.

use rove_proto::remote_workspace::{LINK_FILE, LINK_VARIABLE};

use crate::model::Remote;
use crate::tasks::prelude::*;

const GUIDE: &str = include_str!("link_folder.md");
const COMMANDS: [&str; 2] = ["bin/rx", "bin/rsh"];
const TEXTS: [&str; 4] = [LINK_FILE, "AGENTS.md", "CLAUDE.md", "GEMINI.md"];

pub(crate) fn path(home: &Home, files: &pb::RemoteFiles) -> Result<PathBuf> {
    let names = [&files.machine, &files.task_id, &files.repo_name];
    // The other machine chose the repository's name, so it may be a path.
    match names.iter().find(|name| Path::new(name).file_name() != Some(name.as_ref())) {
        Some(unfit) => Err(Error::new(Code::BadFlag, format!("{unfit:?} cannot name a folder"))),
        None => Ok(names.iter().fold(home.state("remote-workspaces"), |folder, name| folder.join(name))),
    }
}

/// Makes the folder, unless the task's files are here. `instructions` are the repository's own.
pub(crate) async fn write(home: &Home, task: &Task, instructions: &str) -> Result<()> {
    let Some(Remote { machine, task: id, path, repo_id, .. }) = &task.workspace.remote else { return Ok(()) };
    let (folder, branch) = (task.checkout().path.clone(), &task.checkout().branch);
    let rove = home.bin().join("rove");
    let link = json!({"machine": machine, "taskId": id, "path": path, "branch": branch, "repoId": repo_id});
    let own = match instructions {
        "" => "Read the repository's own instructions, if it has any: `rx 'cat AGENTS.md CLAUDE.md'`.".to_owned(),
        text => format!("# The repository's own instructions\n\nTheir paths and commands are on {machine}.\n\n{text}"),
    };
    let place = format!("Your worktree is `{path}` on the machine {machine}, on the branch `{branch}`.");
    let guide = format!("# Your files are on another machine\n\n{place}\n{GUIDE}\n{own}\n");
    // Claude Code and Gemini read only a file of their own name.
    let texts = [format!("{link:#}\n"), guide, "@AGENTS.md\n".to_owned(), "@./AGENTS.md\n".to_owned()];
    let make = move || {
        fs::create_dir_all(folder.join("bin"))?;
        TEXTS.iter().zip(texts).try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        COMMANDS.iter().try_for_each(|name| match std::os::unix::fs::symlink(&rove, folder.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        })
    };
    blocking(move || make().describe("make the task's link folder")).await
}

/// Removes only what Rove put there, since an agent may have saved work on the wrong machine.
pub(crate) async fn remove(folder: &Path) -> Option<pb::Residue> {
    for name in COMMANDS.into_iter().chain(TEXTS) {
        let _ = tokio::fs::remove_file(folder.join(name)).await;
    }
    let _ = tokio::fs::remove_dir(folder.join("bin")).await;
    match tokio::fs::remove_dir(folder).await {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Some(pb::Residue {
            path: folder.to_string_lossy().into_owned(),
            reason: format!("the link folder was kept: {cause}"),
        }),
        _ => tokio::fs::remove_dir(folder.parent()?).await.ok().and(None),
    }
}

/// Puts `rx` and `rsh` first on the PATH of a task that has them.
pub(crate) fn with_commands(environment: Environment, task: &Task) -> Environment {
    if task.workspace.remote.is_none() {
        return environment;
    }
    let folder = &task.checkout().path;
    let path: Vec<_> = [folder.join("bin")].into_iter().chain(environment.path()).collect();
    environment.with_path(path.into_iter()).with(LINK_VARIABLE, folder)
}
