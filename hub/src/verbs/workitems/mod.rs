pub(crate) mod workitem_start;
