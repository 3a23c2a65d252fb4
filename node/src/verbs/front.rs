use std::path::{Component, Path};
use std::time::Duration;

use rove_proto::pb::ui_event::Action;
use rove_proto::pb::{self, PanelView, Surface, Viewer};
use rove_proto::{Code, Error, Result};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Call, check_length, find_tab, target};
use crate::front::{is_tui, probe};
use crate::task::title;

const MAX_LINE_CHARS: usize = 1_000;
const USUAL_PROMPT_MS: i32 = 120_000;
const LONGEST_PROMPT_MS: i32 = 600_000;

pub(super) async fn viewers(Call { node, .. }: Call, request: pb::ViewersRequest) -> Result<pb::ViewersReply> {
    request.task_id.as_deref().map(|id| node.store.task(id)).transpose()?;
    let is_wanted = |it: &Viewer| !it.task_id.is_empty() && request.task_id.as_ref().is_none_or(|id| *id == it.task_id);
    Ok(pb::ViewersReply { viewers: node.audience.viewers(is_wanted) })
}

fn line(verb: &str, text: &str) -> Result<String> {
    title::flatten(text).ok_or_else(|| Error::usage(Code::BadFlag, verb, "--title is blank"))
}

pub(super) async fn notify(Call { node, .. }: Call, request: pb::NotifyRequest) -> Result<pb::NotifyReply> {
    request.task_id.as_deref().map(|id| node.store.task(id)).transpose()?;
    check_length("notify", "body", request.body.as_deref(), MAX_LINE_CHARS)?;
    let toast = pb::NotifyRequest { title: line("notify", &request.title)?, ..request };
    Ok(pb::NotifyReply { ok: true, clients: node.audience.cue(Action::Toast(toast), |_| true).len() as u32 })
}

pub(super) async fn prompt(Call { node, .. }: Call, request: pb::PromptRequest) -> Result<pb::PromptReply> {
    let limit = request.timeout.unwrap_or(USUAL_PROMPT_MS).min(LONGEST_PROMPT_MS).unsigned_abs();
    let question = pb::PromptRequest { title: line("prompt", &request.title)?, ..request };
    Ok(match node.audience.prompt(question, Duration::from_millis(limit.into())).await {
        Ok(value) => pb::PromptReply { value: Some(value), ..Default::default() },
        Err(reason) => pb::PromptReply { value: None, cancelled: Some(true), reason: Some(reason.to_owned()) },
    })
}

pub(super) async fn graphics(
    Call { node, .. }: Call,
    request: pb::PaneGraphicsRequest,
) -> Result<pb::PaneGraphicsReply> {
    let task = target(node, "pane-graphics", request.task_id.as_deref())?;
    let data = request.data.trim_ascii().to_vec();
    if !rove_proto::terminal_image::is_picture(&data) {
        let message = "stdin holds something other than whole kitty, sixel or iTerm2 pictures";
        return Err(Error::new(Code::BadArgs, message).hint("Send the pixels themselves, and no text or file name."));
    }
    // Tabs of many machines share one terminal, which may have only 24 bits for an id.
    let digest = Sha256::digest(find_tab(node, &task, &request.tab)?.key.session());
    let own_id = u32::from_le_bytes([digest[0], digest[1], digest[2], 0]).max(1);
    let shows_it = |viewer: &Viewer| is_tui(viewer) && viewer.task_id == task.id.as_str();
    let watching = node.audience.viewers(shows_it);
    let image_id = request.image_id.map_or(own_id, i32::unsigned_abs);
    let reply = pb::PaneGraphicsReply { image_id, clients: watching.len() as u32, ..Default::default() };
    let mut cells: Vec<_> = watching.iter().filter_map(|viewer| viewer.cell).collect();
    cells.dedup();
    let [cell] = cells[..] else {
        let why = if cells.is_empty() { "no-cell-size" } else { "mixed-cell-size" };
        return Ok(pb::PaneGraphicsReply { unsupported: Some(why.to_owned()), ..reply });
    };
    let graphics = pb::Graphics { task_id: task.id.to_string(), data };
    let wrote = !graphics.data.is_empty() && !node.audience.cue(Action::Graphics(graphics), shows_it).is_empty();
    Ok(pb::PaneGraphicsReply { ok: true, cell_width: Some(cell.width), cell_height: Some(cell.height), wrote, ..reply })
}

pub(super) async fn panel(Call { node, .. }: Call, request: pb::PanelShowRequest) -> Result<pb::PanelShowReply> {
    let bad = |message: &str| Error::usage(Code::BadFlag, "panel-show", message);
    if if request.view() == PanelView::Browser { request.path.is_some() } else { request.url.is_some() } {
        return Err(bad("--url goes with --view browser, and --path with the other views"));
    }
    if !Path::new(request.path()).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(bad("--path takes a path from the top of the worktree, without `..`"));
    }
    let is_plain =
        |url: &Url| ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none();
    let parse = |url| {
        Url::parse(url).ok().filter(is_plain).ok_or_else(|| bad("--url takes an http or https address, without a user"))
    };
    let url = request.url.as_deref().map(parse).transpose()?;

    let task = target(node, "panel-show", request.task_id.as_deref())?;
    let is_page = |viewer: &Viewer| viewer.surface() == Surface::Web && !viewer.task_id.is_empty();
    let viewers = node.audience.viewers(|viewer| viewer.task_id == task.id.as_str());
    let verdict = match &url {
        Some(url) => {
            Some(probe::judge(url, !node.audience.viewers(|viewer| is_page(viewer) && !viewer.local).is_empty()).await)
        }
        None => None,
    };
    let request = Some(pb::PanelShowRequest { url: url.map(String::from), ..request });
    let pages = node.audience.cue(Action::Panel(pb::PanelEvent { request, verdict: verdict.clone() }), is_page);
    let shown = pages.iter().filter(|page| page.panel && page.task_id == task.id.as_str()).count() as u32;
    Ok(pb::PanelShowReply { shown, remembered: pages.len() as u32, viewers, url: verdict })
}
