#[expect(clippy::module_inception, reason = "the verb has its group's name")]
pub(crate) mod feedback;
