pub(crate) mod workitem_list;
pub(crate) mod workitem_start;
