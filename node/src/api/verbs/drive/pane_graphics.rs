use rove_proto::pb::ui_event::Action;
use sha2::{Digest, Sha256};

use crate::api::verbs::prelude::*;
use crate::features::front_ends::is_tui;

pub(crate) async fn pane_graphics(
    Call { core, .. }: Call,
    request: pb::PaneGraphicsRequest,
    front_ends: &FrontEnds,
) -> Result<pb::PaneGraphicsReply> {
    let task = target_task(core, "pane-graphics", request.task_id.as_deref())?;
    let data = request.data.trim_ascii().to_vec();
    if !rove_proto::terminal_image::is_picture(&data) {
        let message = "stdin holds something other than whole kitty, sixel or iTerm2 pictures";
        return Err(Error::new(Code::BadArgs, message).hint("Send the pixels themselves, and no text or file name."));
    }
    // Tabs of many machines share one terminal, which may have only 24 bits for an id.
    let digest = Sha256::digest(find_tab(core, &task, &request.tab)?.key.session());
    let own_id = u32::from_le_bytes([digest[0], digest[1], digest[2], 0]).max(1);
    let shows_task = |viewer: &pb::Viewer| is_tui(viewer) && viewer.task_id == task.id.as_str();
    let watching = front_ends.viewers(shows_task);
    let image_id = request.image_id.map_or(own_id, i32::unsigned_abs);
    let reply = pb::PaneGraphicsReply { image_id, clients: watching.len() as u32, ..Default::default() };
    let mut cells: Vec<_> = watching.iter().filter_map(|viewer| viewer.cell).collect();
    cells.dedup();
    let [cell] = cells[..] else {
        let why = if cells.is_empty() { "no-cell-size" } else { "mixed-cell-size" };
        return Ok(pb::PaneGraphicsReply { unsupported: Some(why.to_owned()), ..reply });
    };
    let graphics = pb::Graphics { task_id: task.id.to_string(), data };
    let wrote = !graphics.data.is_empty() && !front_ends.send_action(Action::Graphics(graphics), shows_task).is_empty();
    Ok(pb::PaneGraphicsReply { ok: true, cell_width: Some(cell.width), cell_height: Some(cell.height), wrote, ..reply })
}
