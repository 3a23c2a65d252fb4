//! How much memory the machine has.

use sysinfo::System;

/// In a container, this is the container's limit. `None` if it cannot be read. Blocks.
pub fn total_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let total = Some(system.total_memory()).filter(|total| *total > 0)?;
    Some(system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total)))
}
