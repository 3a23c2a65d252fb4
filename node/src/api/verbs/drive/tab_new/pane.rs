//! A plugin's pane, beside a tab's terminal or in a tab of its own.

use prost::Message;
use rove_runtime::plugin::Placement;

use super::{bad_flag, check_room, open_own_tab, reply, target_tab};
use crate::api::verbs::drive::tab_split::MAX_PANES;
use crate::api::verbs::prelude::*;
use crate::model::split::Orientation;
use crate::tasks::session::terminal;

pub(super) async fn open(call: &Call, request: pb::TabNewRequest) -> Result<pb::TabNewReply> {
    let core = call.core;
    let settings = Settings::read(&call.core.home).await?;
    let (task, _lock) = tasks::lock(core, &request.task_id).await?;
    let (_, pane) = terminal::find_pane(&settings, request.pane())?;
    let can_split = |tab: &Tab| tab.is_listed() && !matches!(tab.kind, TabKind::Viewport { .. });
    let beside = match (pane.placement, &request.tab) {
        (Placement::Split, Some(tab)) => Some(find_tab(core, &task, tab)?),
        (Placement::Split, None) => core.store.tabs(&task.id).into_iter().find(can_split),
        (Placement::Tab, None) => None,
        (Placement::Tab, Some(_)) => return Err(bad_flag("this pane opens in a tab of its own, so it takes no --tab")),
    };
    match &beside {
        Some(tab) if !can_split(tab) || tab.split.leaves().len() >= MAX_PANES => {
            return Err(bad_flag(format!("{} is a viewport, or has {MAX_PANES} panes already", tab.key.tab)));
        }
        Some(_) => {}
        None => check_room(call, &task)?,
    }
    let kind = TabKind::Pane { name: request.pane().to_owned() };
    let title = pane.title.as_deref().and_then(title::flatten);
    let task = target_tab::with_folder(call, task).await?;
    let Some(tab) = beside else { return open_titled_tab(call, &task, kind, title, |key| reply(&request, key)).await };
    let key = tab.key.clone();
    let reply = |leaf: &LeafId| pb::TabNewReply {
        session: key.pane(leaf).session(),
        leaf: Some(leaf.to_string()),
        ..reply(&request, &key)
    };
    open_beside(call, &task, tab, kind, Orientation::Row, title, reply).await
}

/// The caller holds the task's lock.
pub(in crate::api::verbs) async fn open_titled_tab<R: Message + Clone + 'static>(
    call: &Call,
    task: &Arc<Task>,
    kind: TabKind,
    title: Option<String>,
    reply: impl FnOnce(&TabKey) -> R,
) -> Result<R> {
    let key = open_own_tab(call, task, kind).await?;
    let answered = call.request.clone();
    let reply = reply(&key);
    let name = move |tx: &mut Tx<'_>| {
        // If the command has already ended, its tab may be gone.
        tx.tab(&key).map(|tab| tx.put_tab(Tab { title, ..tab })).transpose()?;
        tx.answer(&answered, reply)
    };
    call.core.store.write(name).await
}

/// Splits the active pane. The caller holds the task's lock.
pub(in crate::api::verbs) async fn open_beside<R: Message + Clone + 'static>(
    call: &Call,
    task: &Task,
    tab: Tab,
    kind: TabKind,
    orientation: Orientation,
    title: Option<String>,
    reply: impl FnOnce(&LeafId) -> R,
) -> Result<R> {
    let key = tab.key.clone();
    let mut split = tab.split.clone();
    let leaf = tab.split.next_leaf();
    call.opener().open_pane(task, &key, &leaf, &kind).await?;
    split.open(&tab.split.active, orientation);
    split.rename(&leaf, title.as_deref());
    // A plugin's pane stays open after it exits, so that its last output can be read.
    let is_fleeting = matches!(kind, TabKind::Command { .. });
    split.fleeting.extend(is_fleeting.then(|| leaf.clone()));
    let answered = call.request.clone();
    let reply = reply(&leaf);
    let save = move |tx: &mut Tx<'_>| {
        tx.put_tab(Tab { split, ..tx.tab(&tab.key).unwrap_or(tab) })?;
        tx.answer(&answered, reply)
    };
    let reply = call.core.store.write(save).await?;
    if is_fleeting {
        rove_runtime::background::detach(session::drop_pane_at_exit(call.core, key, leaf));
    }
    Ok(reply)
}
