//! Where things are on the screen.

use ratatui::layout::{Constraint, Direction, Layout, Rect};
use rove_proto::ids::LeafId;
use rove_proto::pb::{Split, SplitNode};
use rove_proto::states::{Orientation, variant};

#[derive(Default, Clone, Copy)]
pub(in crate::tui) struct Regions {
    /// The sidebar's area, including the line at its right.
    pub sidebar: Rect,
    pub tabs: Rect,
    pub terminal: Rect,
    pub status: Rect,
}

pub(in crate::tui) fn regions(screen: Rect, is_zoomed: bool) -> Regions {
    let width = if is_zoomed { 0 } else { (screen.width * 3 / 10).clamp(32, 52).min(screen.width / 2) };
    let [body, status] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(screen);
    let [sidebar, work] = Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).areas(body);
    let [tabs, terminal] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(work);
    Regions { sidebar, tabs, terminal, status }
}

/// The place of one pane.
pub(in crate::tui) struct Slot {
    pub leaf: String,
    pub title: Option<String>,
    pub is_own: bool,
    pub frame: Rect,
    pub area: Rect,
}

pub(in crate::tui) fn slots(split: Option<&Split>, whole: Rect) -> Vec<Slot> {
    match split.and_then(|split| split.root.as_ref()) {
        Some(root) => divide(root, whole, whole),
        None => vec![Slot { leaf: LeafId::own().to_string(), title: None, is_own: true, frame: whole, area: whole }],
    }
}

/// Each pane has its title above it, and a line at its left unless it is at the edge.
fn divide(node: &SplitNode, frame: Rect, whole: Rect) -> Vec<Slot> {
    if let Some(leaf) = &node.leaf {
        let left = u16::from(frame.x > whole.x);
        let area =
            Rect::new(frame.x + left, frame.y + 1, frame.width.saturating_sub(left), frame.height.saturating_sub(1));
        return vec![Slot { leaf: leaf.id.clone(), title: leaf.title.clone(), is_own: leaf.own, frame, area }];
    }
    let is_row = variant(node.orientation()) == Some(Orientation::Row);
    let direction = if is_row { Direction::Horizontal } else { Direction::Vertical };
    let parts = Layout::new(direction, node.children.iter().map(|_| Constraint::Fill(1))).split(frame);
    node.children.iter().zip(parts.iter()).flat_map(|(child, part)| divide(child, *part, whole)).collect()
}
