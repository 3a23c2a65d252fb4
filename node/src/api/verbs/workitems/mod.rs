//! The verbs of the group `workitems`.

pub(crate) mod workitem_list;
pub(crate) mod workitem_start;
