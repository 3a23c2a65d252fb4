//! The names that most of the UI uses.

pub(super) use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
pub(super) use ratatui::buffer::Buffer;
pub(super) use ratatui::layout::{Position, Rect};
pub(super) use ratatui::style::{Style, Stylize};
pub(super) use ratatui::text::{Line, Span};
pub(super) use ratatui::widgets::{Block, Widget};
pub(super) use rove_runtime::prelude::*;

pub(super) use crate::support::output::printable;
pub(super) use crate::tui::app::App;
