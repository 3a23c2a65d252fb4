//! Holding a shell command at a known point, so that a test can act in the middle of some work.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::call::quote;
use crate::machine::Machine;
use crate::wait;

/// Displays as a command that blocks until the gate is opened or dropped.
pub struct Gate {
    script: PathBuf,
}

impl Machine {
    pub fn gate(&self) -> Gate {
        // Inside an engine's sandbox the mark cannot be made, and the gate has to hold all the same.
        let body = r#"true >"$0.reached"; until [ -e "$0.open" ]; do sleep 0.05; done"#;
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Gate { script: self.write_script(&format!("gate-{}", NEXT.fetch_add(1, Ordering::Relaxed)), body) }
    }
}

impl Gate {
    #[track_caller]
    pub fn wait_until_reached(&self) {
        wait::until("something reaches the gate", || self.script.with_extension("reached").exists());
    }

    pub fn open(&self) {
        std::fs::write(self.script.with_extension("open"), "").expect("the scratch folder is writable");
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote(&self.script))
    }
}
