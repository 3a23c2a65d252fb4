//! A store that has had a migration never runs it again, so an edit to one would reach only new stores.

use std::fs;

use sha2::{Digest, Sha256};

use super::{in_checkout, is_updating};

#[test]
fn released_migrations_are_unchanged() {
    let mut now = Vec::new();
    for folder in ["hub/src/store/migrations", "node/src/store/migrations"] {
        let files = fs::read_dir(in_checkout(folder)).unwrap().map(|entry| entry.unwrap().path());
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "sql")) {
            let digest = Sha256::digest(fs::read(&file).unwrap());
            let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
            now.push(format!("{folder}/{} {digest}", file.file_name().unwrap().display()));
        }
    }
    let list = in_checkout("tests/fixtures/migrations.txt");
    let released = fs::read_to_string(&list).unwrap();
    for line in released.lines() {
        assert!(now.iter().any(|own| own == line), "edited or removed; add a new migration instead: {line}");
    }
    if is_updating() {
        now.sort();
        fs::write(list, now.join("\n") + "\n").unwrap();
    } else {
        assert!(!released.is_empty());
    }
}
