//! What an executable needs when it has glibc linked in.

use std::ffi::{OsString, c_char, c_int, c_void};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    fn posix_spawn_file_actions_addchdir_np(actions: *mut c_void, path: *const c_char) -> c_int;
}

/// The standard library uses this only if something else has linked it in, and otherwise forks the node for each git.
#[used]
static SPAWN_IN_FOLDER: unsafe extern "C" fn(*mut c_void, *const c_char) -> c_int =
    posix_spawn_file_actions_addchdir_np;

/// Keeps to the lookups that are built in. Any other in nsswitch.conf is a module of the host's, made for the host's
/// glibc, and loading it into ours can crash. Call this before there is a second thread.
pub(crate) fn load_no_modules(args: &[OsString]) {
    // These have to start quickly, and look up nothing but a home that they were not given.
    let is_frequent = args.first().is_some_and(|first| first == "api" || first == "hook");
    if is_frequent && std::env::var_os("HOME").is_some_and(|home| !home.is_empty()) {
        return;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both are C strings that live for ever, and no lookup is under way.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
