use rove_proto::pb::ui_event::Action;
use rove_proto::pb::{PaneDirection, PanePlacement, Viewer};

use super::tab_new::{check_room, open_beside, open_titled_tab};
use super::tab_split::{MAX_PANES, MAX_TITLE_CHARS, MIN_COLS, MIN_ROWS};
use super::target_tab;
use crate::api::verbs::prelude::*;
use crate::features::front_ends::is_tui;
use crate::model::split::Orientation;

pub(crate) async fn pane_open(
    call: Call,
    request: pb::PaneOpenRequest,
    front_ends: &FrontEnds,
) -> Result<pb::PaneOpenReply> {
    check_length("pane-open", "title", request.title.as_deref(), MAX_TITLE_CHARS)?;
    let wants_tab = request.placement() == PanePlacement::Tab;
    if wants_tab && (request.tab.is_some() || request.direction.is_some()) {
        return Err(Error::usage(Code::ConflictingFlags, "pane-open", "--tab and --direction are for a split"));
    }
    let core = call.core;
    let (task, _lock) =
        tasks::lock(core, target_task(core, "pane-open", request.task_id.as_deref())?.id.as_str()).await?;
    let named = request.tab.as_deref().map(|tab| find_tab(core, &task, tab)).transpose()?;
    let title = request.title.as_deref().or(request.command().split_whitespace().next()).and_then(title::flatten);
    let title: String = title.as_deref().unwrap_or("shell").chars().take(MAX_TITLE_CHARS).collect();
    let screens = front_ends.viewers(is_tui);
    let clients = screens.len() as u32;
    let reply = pb::PaneOpenReply { ok: true, clients, reached: clients > 0, ..Default::default() };
    let reply = pb::PaneOpenReply { task_id: task.id.to_string(), title: title.clone(), ..reply };
    if screens.is_empty() {
        return Ok(reply);
    }

    let tabs: Vec<_> = core.store.tabs(&task.id).into_iter().filter(Tab::is_listed).collect();
    let is_shown =
        |tab: &&Tab| screens.iter().any(|it| it.task_id == reply.task_id && it.tab_id() == tab.key.tab.as_str());
    let beside = named.or(tabs.iter().find(is_shown).or(tabs.first()).cloned());
    let orientation = if request.direction() == PaneDirection::Down { Orientation::Column } else { Orientation::Row };
    let kind = TabKind::Command { line: request.command };
    let task = target_tab::with_folder(&call, task).await?;
    let opened = match beside.filter(|tab| !wants_tab && has_room(tab, orientation, &screens)) {
        Some(tab) => {
            let tab_id = Some(tab.key.tab.to_string());
            let reply = move |leaf: &LeafId| pb::PaneOpenReply { tab_id, leaf: Some(leaf.to_string()), ..reply };
            open_beside(&call, &task, tab, kind, orientation, Some(title), reply).await?
        }
        None => {
            check_room(&call, &task)?;
            let reply = |key: &TabKey| pb::PaneOpenReply { tab_id: Some(key.tab.to_string()), ..reply };
            open_titled_tab(&call, &task, kind, Some(title), reply).await?
        }
    };
    front_ends.send_action(Action::Pane(opened.clone()), is_tui);
    Ok(opened)
}

fn has_room(tab: &Tab, orientation: Orientation, screens: &[Viewer]) -> bool {
    let fits = |area: pb::Extent| {
        let (whole, least) =
            if orientation == Orientation::Row { (area.width, MIN_COLS) } else { (area.height, MIN_ROWS) };
        // One cell of each pane goes to its border.
        whole / tab.split.divisor_after_opening(orientation) > least.unsigned_abs()
    };
    !matches!(tab.kind, TabKind::Viewport { .. })
        && tab.split.leaves().len() < MAX_PANES
        && screens.iter().filter_map(|screen| screen.area).all(fits)
}
