//! How the programs of a task with several repositories are told of them.

use rove_os::Environment;
use serde_json::json;

use crate::model::Task;

pub(crate) fn with_repos(environment: Environment, task: &Task) -> Environment {
    let parts: Vec<_> =
        task.parts().into_iter().filter(|part| part.folder().is_some() && !task.workspace.extras.is_empty()).collect();
    let row = |part: &crate::model::TaskRepo<'_>| json!({"name": part.name, "path": part.checkout.path, "branch": part.checkout.branch, "primary": part.index == 0});
    let listed = (!parts.is_empty()).then(|| json!(parts.iter().map(row).collect::<Vec<_>>()).to_string());
    let environment =
        listed.into_iter().fold(environment, |environment, listed| environment.with("ROVE_TASK_REPOS", listed));
    parts.iter().fold(environment, |environment, part| {
        let name = part.name.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        environment.with(format!("ROVE_REPO_{name}"), &part.checkout.path)
    })
}

/// The line for its first prompt.
pub(crate) fn repos_line(task: &Task) -> Option<String> {
    let others: Vec<_> =
        task.parts().iter().skip(1).map(|part| format!("{} at {}", part.name, part.checkout.path.display())).collect();
    (!others.is_empty()).then(|| {
        format!("[ROVE] This task also has worktrees of {}. Commit in each that you change.", others.join(", "))
    })
}
