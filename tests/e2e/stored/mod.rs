//! Stores that earlier builds wrote stay readable.

mod dump;
mod filling;
mod migrations;
mod reading;
mod salvage;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};

use rove_tests::*;

/// The machine and the file of each store in a fixture.
const STORES: [(&str, &str); 3] = [("here", "hub"), ("here", "node"), ("b", "node")];

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn is_updating() -> bool {
    std::env::var_os("UPDATE_SNAPSHOTS").is_some()
}

/// The scratch folder that a fleet's homes are in, which a fixture calls `/FLEET`.
fn fleet_folder(machine: &Machine) -> &str {
    machine.home().parent().unwrap().to_str().unwrap()
}

#[test]
fn every_fixture_reads_back_whole() {
    let fixtures = fs::read_dir(in_checkout("tests/fixtures/stores")).unwrap();
    let fixtures: Vec<_> = fixtures.map(|entry| entry.unwrap().path()).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let expected = serde_json::from_slice(&fs::read(fixture.join("replies.json")).unwrap()).unwrap();
        assert_has(&reading::read_back(&fixture), expected);
    }
}

/// This is also how a fixture is made, so the recipe cannot rot.
#[test]
fn a_fixture_made_now_fills_every_table_and_reads_back() {
    let scratch = tempfile::tempdir().unwrap();
    filling::fill(scratch.path());
    let mut replies = reading::read_back(scratch.path());
    assert_eq!(replies["queue"].each("text"), ["Later"]);

    let fixture = in_checkout("tests/fixtures/stores").join(env!("CARGO_PKG_VERSION"));
    if is_updating() {
        keep_common(&mut replies, &reading::read_back(scratch.path()));
        fs::write(scratch.path().join("replies.json"), format!("{replies:#}\n")).unwrap();
        fs::create_dir_all(&fixture).unwrap();
        for file in fs::read_dir(scratch.path()).unwrap().flatten() {
            fs::copy(file.path(), fixture.join(file.file_name())).unwrap();
        }
    }
}

/// Drops the keys that differ between two readings, such as ages.
fn keep_common(one: &mut Value, other: &Value) {
    match one {
        Value::Object(map) => map.retain(|key, value| {
            keep_common(value, &other[key]);
            other.get(key).is_some() && (value.is_object() || value.is_array() || *value == other[key])
        }),
        Value::Array(items) => items.iter_mut().zip(0..).for_each(|(item, index)| keep_common(item, &other[index])),
        _ => {}
    }
}
