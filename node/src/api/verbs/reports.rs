//! What the verbs about deliveries and their reports share.

