//! Checks whether anything would start this node after a reboot.

use crate::features::prelude::*;

/// Returns a warning if nothing would start the node. Blocks.
pub(crate) fn warning(environment: &Environment, host: &str) -> Option<String> {
    let home = environment.home();
    let config = environment.get("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Into::into);
    let wanted = [config.as_path(), Path::new("/etc")].map(|root| root.join("systemd/user/default.target.wants"));
    let has_unit =
        wanted.iter().any(|units| ["rove-node.service", "rove-hub.service"].iter().any(|it| units.join(it).exists()));
    let user = environment.get("USER").or(environment.get("LOGNAME"));
    let lingers = user.is_some_and(|user| Path::new("/var/lib/systemd/linger").join(user).exists());
    let is_scheduled = ["NOMAD_ALLOC_ID", "KUBERNETES_SERVICE_HOST"].iter().any(|name| environment.get(name).is_some());

    if is_scheduled || home.join("Library/LaunchAgents/rove.node.plist").exists() || has_unit && lingers {
        return None;
    }
    let enable_unit = if has_unit { "" } else { "systemctl --user enable --now rove-node && " };
    let remedy = format!("{enable_unit}loginctl enable-linger");
    Some(format!(
        "Rove found nothing that starts the node of {host} at boot, so after one no routine fires until it is called. There, run: {remedy}"
    ))
}
