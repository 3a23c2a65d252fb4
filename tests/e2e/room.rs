//! Slots, sleeping engines and the memory of a task.
