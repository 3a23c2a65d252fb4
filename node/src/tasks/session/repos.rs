//! Tells a task's programs about its other repositories.

use crate::tasks::prelude::*;

pub(crate) fn with_repos(environment: Environment, task: &Task) -> Environment {
    let parts = task.parts_on_disk();
    if parts.is_empty() || task.workspace.extras.is_empty() {
        return environment;
    }
    let row = |TaskRepo { name, checkout, index, .. }: &TaskRepo<'_>| json!({"name": name, "path": checkout.path, "branch": checkout.branch, "primary": *index == 0});
    let environment = environment.with("ROVE_TASK_REPOS", Value::from_iter(parts.iter().map(row)).to_string());
    parts.iter().fold(environment, |environment, part| {
        let name = part.name.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        environment.with(format!("ROVE_REPO_{name}"), &part.checkout.path)
    })
}

/// The line that is added to the task's first prompt.
pub(crate) fn repos_line(task: &Task) -> Option<String> {
    let others: Vec<_> =
        task.parts().iter().skip(1).map(|part| format!("{} at {}", part.name, part.checkout.path.display())).collect();
    (!others.is_empty()).then(|| {
        format!("[ROVE] This task also has worktrees of {}. Commit in each that you change.", others.join(", "))
    })
}
