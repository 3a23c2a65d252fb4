//! Fail points: the places where a test can have a daemon die. Release builds have none.

/// Kills this process if the file `.rove/fail/NAME` exists, and removes that file, so that it happens once.
#[macro_export]
macro_rules! fail_point {
    ($name:literal) => {
        #[cfg(debug_assertions)]
        $crate::fail::pass($name);
    };
}

#[cfg(debug_assertions)]
pub fn pass(name: &str) {
    use rustix::process::{Signal, getpid, kill_process};

    // This blocks on purpose, since an await here would let other work in between two steps.
    if crate::Home::from_env().is_ok_and(|home| std::fs::remove_file(home.state("fail").join(name)).is_ok()) {
        tracing::warn!(name, "dying at a fail point");
        // Unlike an abort, this leaves no core file.
        let _ = kill_process(getpid(), Signal::KILL);
    }
}
