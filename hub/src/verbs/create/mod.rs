pub(crate) mod add;
