//! Shows a task's diff, and lands exactly the commits that were shown.

use super::{act, confirm, explain, items, page, text, warnings};
use crate::tui::hub_client::HubConnection;
use crate::tui::prelude::*;

const MAX_DIFFED_FILES: usize = 200;
const GARBLED: &str = "Its name is not UTF-8, so its patch cannot be asked for. `worktree-diff-file --path .` has it.";
const SCOPES: [(&str, &str); 2] = [("branch", "Committed"), ("working", "Not committed, so it would not land")];

/// The commits that a diff or a plan was made of, as `land` takes them.
#[derive(Clone, Default)]
pub(in crate::tui) struct ReviewedCommits {
    tips: Vec<String>,
    bases: Vec<String>,
}

impl ReviewedCommits {
    fn of(reply: &Value) -> Self {
        let base = |repo: &Value| {
            let name = repo["name"].as_str().map(|name| name.replace(',', "") + "=");
            Some(name.unwrap_or_default() + repo["baseTip"].as_str()?)
        };
        let tips = repos_of(reply).iter().filter_map(|repo| repo["tip"].as_str()).map(str::to_owned).collect();
        Self { tips, bases: repos_of(reply).iter().filter_map(base).collect() }
    }

    fn land_params(self, task: &str) -> Value {
        let [tips, bases] = [self.tips, self.bases].map(|commits| Some(commits).filter(|it| !it.is_empty()));
        json!({"task-id": task, "here": true, "expect-tip": tips, "expect-base": bases})
    }
}

pub(super) fn diff(app: &mut App, task: pb::Task) {
    let (title, id) = (format!("Diff of {}", task.title), task.id.clone());
    app.hub.spawn(
        |hub| patches(hub, task.id),
        |app, shown| match shown {
            Ok((lines, seen)) => {
                app.seen.insert(id, seen);
                page(app, title, lines);
            }
            Err(error) => page(app, title, explain(&error)),
        },
    );
}

/// The lines to show, and the commits that they are of.
async fn patches(hub: HubConnection, task: String) -> Result<(Vec<String>, ReviewedCommits)> {
    let changed = hub.call("worktree-diff", json!({"task-id": task})).await?;
    let (mut lines, mut diffed) = (Vec::new(), 0);
    for repo in repos_of(&changed) {
        let name = repo["name"].as_str().map(|name| format!("{name}: ")).unwrap_or_default();
        lines.extend(items(&repo["warnings"]).map(|warning| format!("{name}{}", text(warning))));
        lines.extend(items(&repo["conflicts"]).map(|path| format!("{name}it conflicts in {}", text(path))));
        for (scope, heading) in SCOPES {
            for (index, file) in items(&repo["files"]).filter(|file| file["scope"] == scope).enumerate() {
                lines.extend((index == 0).then(|| format!("{name}{heading}:")));
                let change = file["change"].as_str().map(|change| format!(" ({change})")).unwrap_or_default();
                lines.push(printable(&format!("=== {}{change}", text(&file["path"]))));
                diffed += 1;
                if diffed > MAX_DIFFED_FILES {
                    lines.push("(not shown)".to_owned());
                    continue;
                }
                lines.extend(patch(&hub, &task, repo, file).await?);
            }
        }
        lines.extend((repo["truncated"] == true).then(|| "More files have changed.".to_owned()));
    }
    lines.extend((diffed == 0).then(|| "Nothing has changed.".to_owned()));
    Ok((lines, ReviewedCommits::of(&changed)))
}

async fn patch(hub: &HubConnection, task: &str, repo: &Value, file: &Value) -> Result<Vec<String>> {
    if file["garbled"] == true {
        return Ok(vec![GARBLED.to_owned()]);
    }
    let is_renamed = file["oldPath"].is_string();
    if is_renamed && file["added"] == 0 && file["deleted"] == 0 {
        return Ok(Vec::new());
    }
    let mut lines = Vec::new();
    // Asked for by one name, a renamed file is all new, which would hide the lines that it has lost.
    for path in is_renamed.then(|| &file["oldPath"]).into_iter().chain([&file["path"]]) {
        let params = json!({"task-id": task, "path": path, "scope": file["scope"], "repo": repo["name"]});
        let patch = hub.call("worktree-diff-file", params).await?;
        let hunks = text(&patch["text"]).lines().skip_while(|line| !line.starts_with("@@"));
        lines.extend(hunks.map(|line| line.replace('\t', "    ")));
        lines.extend((patch["truncated"] == true).then(|| "(cut short)".to_owned()));
    }
    Ok(lines)
}

/// A reply lists its repositories only when the task has several.
fn repos_of(reply: &Value) -> &[Value] {
    reply["repos"].as_array().map_or(std::slice::from_ref(reply), Vec::as_slice)
}

pub(super) fn land(app: &mut App, task: pb::Task) {
    let mut params = app.seen.get(&task.id).cloned().unwrap_or_default().land_params(&task.id);
    params["dry-run"] = true.into();
    act(app, "land", params, move |app, probe| {
        let mut lines: Vec<_> = items(&probe["summary"]).map(|line| text(line).to_owned()).collect();
        if !probe["refusal"].is_null() {
            return page(app, "It cannot land", lines);
        }
        lines.insert(0, format!("Land {:?}?", task.title));
        lines.extend(task.todos.iter().any(|todo| !todo.done).then(|| "It has unchecked to-dos.".to_owned()));
        let params = ReviewedCommits::of(&probe).land_params(&task.id);
        confirm(app, lines.join("\n"), move |app| {
            act(app, "land", params, move |app, landed| {
                app.seen.remove(&task.id);
                app.toast("done", format!("Landed on {}", text(&landed["landedOn"])), warnings(&landed));
            });
        });
    });
}
