use rove_engines::Protocol;
use rove_proto::pb::{SplitAction, SplitDirection, TabSplitReply, TabSplitRequest};

use super::target_tab;
use crate::api::verbs::prelude::*;
use crate::model::split::{Orientation, Split};

pub(super) const MAX_PANES: usize = 16;
pub(super) const MIN_COLS: i32 = 20;
pub(super) const MIN_ROWS: i32 = 6;
pub(super) const MAX_TITLE_CHARS: usize = 200;

pub(crate) async fn tab_split(call: Call, request: TabSplitRequest, front_ends: &FrontEnds) -> Result<TabSplitReply> {
    check_flags(&request)?;
    let core = call.core;
    let (task, _lock) = tasks::lock(core, &request.task_id).await?;
    let tab = find_tab(core, &task, &request.tab)?;
    if let TabKind::Viewport { of } = &tab.kind {
        let message = format!("{} only shows the task {of}, and has no terminal to split", request.tab);
        return Err(Error::new(Code::TabNotSplittable, message).task(&task.id));
    }
    let (mut split, leaves) = (tab.split.clone(), tab.split.leaves());
    let mut leaf = request.leaf.as_deref().map_or_else(|| split.active.clone(), LeafId::from);
    if !leaves.contains(&leaf) {
        return Err(tab_not_found(&task, &format!("{}::{leaf}", request.tab)));
    }

    let mut reason = None;
    match request.action() {
        SplitAction::Open => {
            let orientation =
                if request.direction() == SplitDirection::Down { Orientation::Column } else { Orientation::Row };
            reason = lack_of_room(&request, &split, orientation);
            if reason.is_none() {
                let task = target_tab::with_folder(&call, task.clone()).await?;
                call.opener().open_pane(&task, &tab.key, &split.next_leaf(), &TabKind::Shell).await?;
                split.open(&leaf, orientation);
                leaf = split.active.clone();
            }
        }
        SplitAction::Close if leaves.len() == 1 => {
            let error =
                Error::new(Code::LastLeaf, format!("{leaf} is the only pane of {}", request.tab)).task(&task.id);
            return Err(error.next(["api", "tab-close", "--task-id", task.id.as_str(), "--tab", &request.tab]));
        }
        SplitAction::Close => {
            session::close_pane(core, &tab.key, &leaf).await?;
            split.close(&leaf);
        }
        SplitAction::Rename => split.rename(&leaf, title::flatten(request.title()).as_deref()),
        SplitAction::Reset => reset(&call, &*target_tab::with_folder(&call, task.clone()).await?, &tab, &leaf).await?,
        SplitAction::Unspecified => {
            return Err(Error::usage(Code::MissingFlag, "tab-split", "tab-split needs --action"));
        }
    }

    let reply = TabSplitReply {
        ok: true,
        changed: split != tab.split || request.action() == SplitAction::Reset,
        task_id: request.task_id,
        tab_id: request.tab,
        leaf: leaf.to_string(),
        split: split.view(),
        clients: front_ends.count(),
        reason,
    };
    let save = move |tx: &mut Tx<'_>| {
        // If the shell has exited meanwhile, its tab is gone, and the new pane needs a tab.
        let now = tx.tab(&tab.key).unwrap_or(tab);
        if now.split != split {
            tx.put_tab(Tab { split, ..now })?;
        }
        tx.answer(&call.request, reply)
    };
    core.store.write(save).await
}

fn check_flags(request: &TabSplitRequest) -> Result<()> {
    let bad = |message| Err(Error::usage(Code::BadFlag, "tab-split", message));
    for (flag, is_given, action) in [
        ("direction", request.direction.is_some(), SplitAction::Open),
        ("cols", request.cols.is_some(), SplitAction::Open),
        ("rows", request.rows.is_some(), SplitAction::Open),
        ("title", request.title.is_some(), SplitAction::Rename),
    ] {
        if is_given && request.action() != action {
            return bad(format!("--{flag} goes with --action {}", action.name()));
        }
    }
    if request.cols.is_some() != request.rows.is_some() {
        return bad("--cols and --rows go together".to_owned());
    }
    match request.leaf.as_deref().filter(|leaf| !LeafId::is_valid(leaf)) {
        Some(leaf) => bad(format!("--leaf takes a pane's id, such as leaf-2, not {leaf:?}")),
        None => check_length("tab-split", "title", request.title.as_deref(), MAX_TITLE_CHARS),
    }
}

fn lack_of_room(request: &TabSplitRequest, split: &Split, orientation: Orientation) -> Option<String> {
    let (extent, least, unit) = match orientation {
        Orientation::Row => (request.cols, MIN_COLS, "columns"),
        Orientation::Column => (request.rows, MIN_ROWS, "rows"),
    };
    // One cell is used by the line between the two panes.
    let too_small = extent.filter(|extent| (extent - 1) / 2 < least).map(|_| format!("a pane needs {least} {unit}"));
    too_small.or_else(|| (split.leaves().len() >= MAX_PANES).then(|| format!("a tab has at most {MAX_PANES} panes")))
}

async fn reset(call: &Call, task: &Task, tab: &Tab, leaf: &LeafId) -> Result<()> {
    let core = call.core;
    let is_own = *leaf == LeafId::own();
    let session = core.host.session(&tab.key.pane(leaf)).await?.unwrap_or_default();
    if is_own && tab.kind != TabKind::Shell || session.foreground.as_ref().and_then(Protocol::of_process).is_some() {
        let message = format!("{leaf} holds an engine or an editor, and only a shell can be reset");
        return Err(Error::new(Code::ResetEngine, message).task(&task.id));
    }
    if session.generation == call.request.id.as_str() {
        Ok(())
    } else if is_own {
        call.opener().open_command(task, &tab.key, TabKind::Shell).await
    } else {
        call.opener().open_pane(task, &tab.key, leaf, &TabKind::Shell).await
    }
}
