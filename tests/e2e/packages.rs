//! The tarball, the .deb and the service units, made from the executable under test.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rove_tests::*;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");

fn files_in(here: &Machine, folder: &Path) -> String {
    here.command("find").args([folder]).words("-type f").succeeds()
}

/// What any way of installing has to give. `units` is below the prefix.
fn assert_complete(here: &Machine, prefix: &Path, units: &str) -> String {
    assert_mentions(here.command(prefix.join("bin/rove")).words("demo").succeeds(), r#""landedOn":"main""#);
    let page = here.command(tool("man")).words("rove-api-add").env("MANPATH", prefix.join("share/man")).succeeds();
    assert_mentions(page, "--prompt");
    let files = files_in(here, prefix);
    for file in ["completions/rove\n", "/_rove\n", "/rove.fish\n", "/rove-hub.service\n"] {
        assert_mentions(format!("{files}\n"), file);
    }
    for page in files.lines().filter(|file| file.ends_with(".md")).map(Path::new) {
        for link in fs::read_to_string(page).unwrap().split("](").skip(1).filter(|link| !link.starts_with("http")) {
            let target = page.with_file_name(link.split(['#', ')']).next().unwrap());
            assert!(target.exists(), "{page:?} links to {target:?}");
        }
    }
    here.checkout(prefix.join(units)).read("rove-node.service")
}

#[test]
fn both_packages_install_run_the_demo_and_come_off_again() {
    let here = Machine::new();
    // An unoptimized executable is large, and on a busy machine packing it well would look like a hang.
    let release = here.command(format!("{DEPLOY}/release")).words("--fast --out ../dist --executable ../bin/rove");
    let release = release.succeeds();
    let (tarball, deb) = release.split_once('\n').unwrap();
    here.command("sha256sum").words("--check SHA256SUMS").cwd(here.home().join("dist")).succeeds();

    the_tarball(&here, tarball);
    the_deb(&here, deb);
}

fn the_tarball(here: &Machine, tarball: &str) {
    here.command("tar").args(["--strip-components=1", "--one-top-level=unpacked", "-xf", tarball]).succeeds();
    let install = || here.command(here.repo().path.join("unpacked/install"));
    let local = here.home().join(".local");
    here.write_script(".local/bin/rove", "echo 'Mars rover 3.1'");
    assert_mentions(install().output().exits(1).stderr, "is another program");
    assert_mentions(install().words("--uninstall").output().exits(1).stderr, "has put nothing in");
    assert_eq!(files_in(here, &local).lines().count(), 1);
    install().words("--prefix").output().exits(2);

    let prefix = here.home().join("100% a&b");
    let install = || install().flag("prefix", prefix.display());
    assert_mentions(install().succeeds(), "is not on your PATH");
    assert_complete(here, &prefix, "share/systemd/user");
    let units = ["node", "hub"].map(|role| prefix.join(format!("share/systemd/user/rove-{role}.service")));
    let verify = here.command(tool("systemd-analyze")).words("--user verify").args(units);
    let verified = verify.env("XDG_RUNTIME_DIR", here.temp()).env("MANPATH", prefix.join("share/man")).output();
    assert!(!verified.exits(0).stderr.contains("rove-"));

    // An upgrade under running daemons, from a version that had one more file.
    let rove = prefix.join("bin/rove");
    here.command(&rove).words("daemon start").succeeds();
    let (before, retired) = (fs::metadata(&rove).unwrap().ino(), here.checkout(&prefix).write("share/retired", ""));
    here.append("100% a&b/share/rove/installed", "share/retired\n");
    install().succeeds();
    assert!(fs::metadata(&rove).unwrap().ino() != before && !retired.exists());
    here.command(&rove).words("daemon restart").succeeds();
    here.command(&rove).words("daemon stop").succeeds();

    let kept = here.checkout(&prefix).write("bin/other", "");
    here.command(prefix.join("share/rove/install")).words("--uninstall").flag("prefix", prefix.display()).succeeds();
    assert_eq!(files_in(here, &prefix), kept.display().to_string());
}

fn the_deb(here: &Machine, deb: &str) {
    let root = here.home().join("root");
    here.write("root/var/lib/dpkg/status", "");
    // The scratch root has no git, and the system's may be set to leave out man pages.
    let lenient = "--force-not-root --force-bad-path --force-depends --path-include=* --log=/dev/null";
    let dpkg = || here.command(tool("dpkg")).flag("root", root.display()).words(lenient);

    dpkg().args(["--install", deb]).succeeds();

    let unit = assert_complete(here, &root.join("usr"), "lib/systemd/user");
    assert_mentions(unit, "\nExecStart=/usr/bin/rove node --take-over\n");
    assert_mentions(dpkg().words("--status rove").succeeds(), "Depends: git (>= 1:2.39), ");
    dpkg().words("--remove rove").succeeds();
    assert!(!root.join("usr").exists());
}

#[test]
fn a_unit_takes_over_from_daemons_that_started_by_themselves_and_ends_no_engine() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let engine = task.engine_pid();

    // The hub starts a node as soon as it misses one, so each of these is a race.
    let mut started = Vec::new();
    for (role, key) in [("node", "nodePid"), ("node", "nodePid"), ("hub", "daemonPid"), ("node", "nodePid")] {
        let unit = here.rove(role).words("--take-over").spawn();
        wait::until_has(
            || serde_json::from_str(&here.rove("daemon status --json").output().stdout).unwrap_or_default(),
            json!({key: unit.pid()}),
        );
        started.push(unit);
    }

    task.send("Still there?");
    task.wait_for_turns(2);
    assert_eq!(task.engine_pid(), engine);
    started.remove(0).finish().exits(0);
}

#[test]
fn a_dynamic_copy_that_cannot_run_there_says_what_it_lacks() {
    let here = Machine::new();
    let libraries = here.command("ldd").args([here.home().join("bin/rove")]).succeeds();
    let library = libraries.split_whitespace().find(|word| word.contains("/libgcc_s")).unwrap();
    let far = here.neighbour("box");
    far.uninstall_rove();
    let hide = quote(format!("mount --bind /dev/null {library} && exec \"$@\""));
    let via = format!("{} unshare --user --map-root-user --mount sh -c {hide} sh", far.entry_command());

    let refusal = here.rove("machine add box --install").flag("via", via).output().exits(1).stderr;

    for part in ["error while loading shared libraries", "linked dynamically: it needs /lib", "the static release"] {
        assert_mentions(&refusal, part);
    }
    assert_eq!(files_in(&here, &far.home().join(".local")), "");
    assert_eq!(here.machines(), json!([]));
}
