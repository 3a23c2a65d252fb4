//! Choosing, opening and closing a task's terminals.

use super::{act, confirm, warnings};
use crate::tui::prelude::*;

pub(in crate::tui) fn enter(app: &mut App) {
    match app.current() {
        Some((summary, _)) if !summary.tabs.is_empty() => app.give_keyboard_to(app.focused()),
        Some(_) => app.toast("", "It has no terminal", Some("r starts its engine, and t a shell".into())),
        None => {}
    }
}

pub(super) fn zoom(app: &mut App) {
    enter(app);
    app.is_zoomed = app.is_in_terminal();
}

pub(super) fn next_pane(app: &mut App) {
    app.leaf = app.panes.iter().cycle().nth(app.focused() + 1).map(|pane| pane.source.leaf.clone());
}

pub(super) fn turn(app: &mut App, task: pb::Task, by: isize) {
    let Some(((summary, _), tab)) = app.current().zip(app.current_tab()) else { return };
    let now = summary.tabs.iter().position(|it| it.id == tab.id).unwrap_or(0);
    let next = summary.tabs[(now + summary.tabs.len()).saturating_add_signed(by) % summary.tabs.len()].id.clone();
    app.select(task.id, Some(next));
}

pub(super) fn revive(app: &mut App, task: pb::Task) {
    let (verb, params) = match app.current_tab() {
        Some(tab) => ("tab-revive", json!({"task-id": task.id, "tab": tab.id, "restart-exited": true})),
        None => ("tab-new", json!({"task-id": task.id, "kind": "engine"})),
    };
    act(app, verb, params, |app, reply| {
        if let Some(warning) = warnings(&reply) {
            app.toast("needs_input", warning, None);
        }
    });
}

pub(super) fn shell(app: &mut App, task: pb::Task) {
    act(app, "tab-new", json!({"task-id": task.id, "kind": "shell"}), |app, reply| {
        if !app.is_in_terminal() {
            app.select(reply["childTaskId"].as_str().map_or(task.id, str::to_owned), None);
        }
    });
}

pub(super) fn split(app: &mut App, task: pb::Task, direction: &str) {
    let Some((tab, pane)) = app.current_tab().zip(app.panes.get(app.focused())) else { return enter(app) };
    let params = json!({
        "task-id": task.id, "tab": tab.id, "action": "open", "leaf": pane.source.leaf, "direction": direction,
        "cols": pane.frame.width, "rows": pane.frame.height,
    });
    // So that the new one, which becomes the active one, is chosen.
    app.leaf = None;
    act(app, "tab-split", params, |app, reply| {
        if reply["changed"] != true {
            app.toast("error", "There is no room", warnings(&reply));
        }
    });
}

pub(super) fn close(app: &mut App, task: pb::Task) {
    let Some(tab) = app.current_tab() else { return };
    let (what, verb, params) = match app.panes.get(app.focused()).filter(|_| app.panes.len() > 1) {
        Some(pane) => {
            let name = format!("the pane {}", pane.title.as_deref().unwrap_or("shell"));
            (name, "tab-split", json!({"task-id": task.id, "tab": tab.id, "action": "close", "leaf": pane.source.leaf}))
        }
        None => (format!("the tab {}", tab.label), "tab-close", json!({"task-id": task.id, "tab": tab.id})),
    };
    confirm(app, format!("Close {what}, and end what runs in it?"), move |app| act(app, verb, params, |_, _| {}));
}
