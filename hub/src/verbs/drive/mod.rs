//! The verbs of the group `drive`.

pub(crate) mod gates;
pub(crate) mod interrupt;
pub(crate) mod note_delete;
pub(crate) mod note_list;
pub(crate) mod report;
pub(crate) mod row_token;
pub(crate) mod send;
pub(crate) mod set_active;
pub(crate) mod tab_new;
