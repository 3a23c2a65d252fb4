//! Showing what a task would land, and landing just that.

use rove_proto::{Result, pb};
use serde_json::{Value, json};

use super::{act, confirm, explain, items, page, text, warnings};
use crate::tui::app::App;
use crate::tui::line::Line;

const MAX_DIFFED_FILES: usize = 200;
const SCOPES: [(&str, &str); 2] = [("branch", "Committed"), ("working", "Not committed, so it would not land")];

pub(super) fn diff(app: &mut App, task: pb::Task) {
    let (title, id) = (format!("Diff of {}", task.title), task.id.clone());
    app.line.spawn(
        |line| patches(line, task.id),
        |app, shown| match shown {
            Ok((lines, tips)) => {
                app.seen_tips.insert(id, tips);
                page(app, title, lines);
            }
            Err(error) => page(app, title, explain(&error)),
        },
    );
}

/// The lines to show, and the commits that they are of.
async fn patches(line: Line, task: String) -> Result<(Vec<String>, Vec<String>)> {
    let changed = line.call("worktree-diff", json!({"task-id": task})).await?;
    let (mut lines, mut diffed) = (Vec::new(), 0);
    for repo in repos_of(&changed) {
        let name = repo["name"].as_str().map(|name| format!("{name}: ")).unwrap_or_default();
        lines.extend(items(&repo["warnings"]).map(|warning| format!("{name}{}", text(warning))));
        lines.extend(items(&repo["conflicts"]).map(|path| format!("{name}it conflicts in {}", text(path))));
        for (scope, heading) in SCOPES {
            for (index, file) in items(&repo["files"]).filter(|file| file["scope"] == scope).enumerate() {
                lines.extend((index == 0).then(|| format!("{name}{heading}:")));
                lines.push(format!("=== {}", text(&file["path"])));
                diffed += 1;
                if diffed > MAX_DIFFED_FILES {
                    lines.push("(not shown)".to_owned());
                    continue;
                }
                let params = json!({"task-id": task, "path": file["path"], "scope": scope, "repo": repo["name"]});
                let patch = line.call("worktree-diff-file", params).await?;
                let hunks = text(&patch["text"]).lines().skip_while(|line| !line.starts_with("@@"));
                lines.extend(hunks.map(|line| line.replace('\t', "    ")));
                lines.extend((patch["truncated"] == true).then(|| "(cut short)".to_owned()));
            }
        }
        lines.extend((repo["truncated"] == true).then(|| "More files have changed.".to_owned()));
    }
    lines.extend((diffed == 0).then(|| "Nothing has changed.".to_owned()));
    Ok((lines, tips_of(&changed)))
}

/// A reply lists its repositories only when the task has several.
fn repos_of(reply: &Value) -> &[Value] {
    reply["repos"].as_array().map_or(std::slice::from_ref(reply), Vec::as_slice)
}

fn tips_of(reply: &Value) -> Vec<String> {
    repos_of(reply).iter().filter_map(|repo| repo["tip"].as_str()).map(str::to_owned).collect()
}

pub(super) fn land(app: &mut App, task: pb::Task) {
    let seen = app.seen_tips.get(&task.id).filter(|tips| !tips.is_empty());
    let params = json!({"task-id": task.id, "here": true, "dry-run": true, "expect-tip": seen});
    act(app, "land", params, move |app, probe| {
        let mut lines: Vec<_> = items(&probe["summary"]).map(|line| text(line).to_owned()).collect();
        if !probe["refusal"].is_null() {
            return page(app, "It cannot land", lines);
        }
        lines.insert(0, format!("Land {:?}?", task.title));
        lines.extend(task.todos.iter().any(|todo| !todo.done).then(|| "It has unchecked to-dos.".to_owned()));
        let params = json!({"task-id": task.id, "here": true, "expect-tip": tips_of(&probe)});
        confirm(app, lines.join("\n"), move |app| {
            act(app, "land", params, move |app, landed| {
                app.seen_tips.remove(&task.id);
                app.toast("done", format!("Landed on {}", text(&landed["landedOn"])), warnings(&landed));
            });
        });
    });
}
