//! The source keeps to the layout that docs/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use rove_proto::pb::Routing;
use rove_proto::table::{Named, VERBS};

/// Each layer may import only those before it.
const LAYERS: [(&str, &str); 3] = [
    ("node/src", "model store tasks features api"),
    ("hub/src", "dial store fleet call features verbs api"),
    ("cli/src", "support api tui commands"),
];
/// Each crate's folder, and the crates of ours that it may depend on.
const CRATES: [(&str, &str); 9] = [
    ("proto", ""),
    ("proto/runtime", "proto"),
    ("node/os", "proto runtime"),
    ("node/pty", "proto runtime os"),
    ("node/git", "proto runtime os"),
    ("node/engines", "proto runtime os"),
    ("node", "proto runtime os pty git engines"),
    ("hub", "proto runtime"),
    ("cli", "proto runtime node hub"),
];

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn captures(pattern: &Regex, text: &str) -> Vec<String> {
    pattern.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The code of each file under a folder, without comments and unit tests, by its module path from that folder.
fn modules(folder: &Path) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if ["tests", "testing"].contains(&name.as_str()) {
            continue;
        }
        if path.is_dir() {
            found.extend(modules(&path).into_iter().map(|(inner, code)| ([vec![name.clone()], inner].concat(), code)));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            let is_root = ["lib", "main", "mod"].contains(&name.as_str());
            found.push((if is_root { Vec::new() } else { vec![name] }, code.join("\n")));
        }
    }
    found
}

/// The first name of each path in `text`, which is one path or a `{group}` of them.
fn first_names(text: &str) -> Vec<&str> {
    let (mut depth, mut starts) = (0, vec![0]);
    for (at, letter) in text.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        match letter {
            _ if depth == 0 => break,
            '{' | ',' if depth == 1 => starts.push(at + 1),
            _ => {}
        }
    }
    let is_end = |letter: char| !letter.is_alphanumeric() && letter != '_';
    starts.into_iter().filter_map(|at| text[at..].trim_start().split(is_end).next()).collect()
}

/// For each module directly in `folder`, the others there that it names. `prefix` is the folder's own path.
fn imports(folder: &str, prefix: &str) -> BTreeMap<String, BTreeSet<String>> {
    let files = modules(&checkout(folder));
    // A name that the root exports stands for the module that it comes from.
    let mut homes: BTreeMap<_, _> =
        files.iter().filter_map(|(path, _)| path.first()).map(|top| (top.clone(), top.clone())).collect();
    let exports = Regex::new(r"pub(?:\(crate\))? use (?:self::|crate::)?(\w+)::([^;]+);").unwrap();
    let type_names = Regex::new(r"\b([A-Z]\w+)").unwrap();
    for export in files.iter().filter(|(path, _)| path.is_empty()).flat_map(|(_, code)| exports.captures_iter(code)) {
        homes.extend(captures(&type_names, &export[2]).into_iter().map(|name| (name, export[1].to_owned())));
    }
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, code) in files.iter().filter(|(path, _)| !path.is_empty()) {
        let starts = [prefix.to_owned(), "super::".repeat(path.len())];
        let named = starts.iter().flat_map(|start| code.split(start.as_str()).skip(1)).flat_map(first_names);
        let others = named.filter_map(|name| homes.get(name)).filter(|other| **other != path[0]);
        graph.entry(path[0].clone()).or_default().extend(others.cloned());
    }
    graph
}

#[test]
fn each_layer_imports_only_those_before_it() {
    for (folder, order) in LAYERS {
        let order: Vec<_> = order.split(' ').collect();
        let graph = imports(folder, "crate::");
        assert!(graph.keys().eq(BTreeSet::from_iter(&order)), "{folder} has a module that is in no layer");
        for (index, layer) in order.iter().enumerate() {
            let upward: Vec<_> =
                graph[*layer].iter().filter(|other| !order[..index].contains(&other.as_str())).collect();
            assert!(upward.is_empty(), "{folder}/{layer} imports {upward:?}");
        }
        assert!(graph[order[order.len() - 1]].contains(order[1]), "no import was seen in {folder}");
    }
}

#[test]
fn no_modules_of_a_crate_and_no_features_import_each_other_in_a_cycle() {
    let crates = CRATES.map(|(folder, _)| (format!("{folder}/src"), "crate::"));
    let features = ["node", "hub"].map(|folder| (format!("{folder}/src/features"), "crate::features::"));
    let mut cycles = Vec::new();
    for (folder, prefix) in crates.into_iter().chain(features) {
        let mut graph = imports(&folder, prefix);
        loop {
            let before = graph.clone();
            graph.retain(|name, others| {
                others.iter().any(|other| before.contains_key(other)) && before.values().any(|all| all.contains(name))
            });
            if graph.len() == before.len() {
                break;
            }
        }
        cycles.extend((!graph.is_empty()).then_some((folder, graph)));
    }
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn each_crate_depends_only_on_those_below_it() {
    let ours = Regex::new(r"(?m)^rove-(\w+)").unwrap();
    for (folder, allowed) in CRATES {
        let manifest = fs::read_to_string(checkout(folder).join("Cargo.toml")).unwrap();
        for name in captures(&ours, manifest.split("[dev-dependencies]").next().unwrap()) {
            assert!(allowed.split(' ').any(|it| it == name), "{folder} depends on rove-{name}");
        }
    }
}

#[test]
fn no_layer_adds_methods_to_a_type_of_another() {
    let defined = Regex::new(r"\b(?:struct|enum) (\w+)").unwrap();
    let extended = Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap();
    for (folder, order) in LAYERS {
        for layer in order.split(' ') {
            let code: String =
                modules(&checkout(folder).join(layer)).into_iter().map(|(_, code)| code + "\n").collect();
            let own = captures(&defined, &code);
            for name in captures(&extended, &code) {
                assert!(own.contains(&name), "{folder}/{layer} adds methods to {name}");
            }
        }
    }
}

#[test]
fn a_verb_is_in_the_file_of_its_name() {
    let node = modules(&checkout("node/src/api/verbs"));
    let hub = modules(&checkout("hub/src/verbs"));
    for verb in VERBS {
        let path = [verb.group.name().to_owned(), verb.name.replace('-', "_")];
        let has = |files: &[(Vec<String>, String)]| files.iter().any(|(own, _)| *own == path);
        assert!(has(&hub) || has(&node) && verb.routing != Routing::Hub, "no file is named {}", path.join("/"));
    }
}

#[test]
fn a_verb_holds_no_sql_and_no_git_command_line() {
    let forbidden =
        Regex::new(r#""(SELECT|INSERT|REPLACE|UPDATE|DELETE) |rusqlite|Command::new\("git"\)|\.(git|command)\(\["#)
            .unwrap();
    for (path, code) in
        ["node/src/api/verbs", "hub/src/verbs"].into_iter().flat_map(|folder| modules(&checkout(folder)))
    {
        assert_eq!(forbidden.find(&code), None, "{}", path.join("/"));
    }
}

#[test]
fn every_source_path_in_the_guides_exists() {
    let paths = Regex::new(r"`((?:proto|node|hub|cli|tests)/[a-z_0-9/.]+)`").unwrap();
    for page in ["docs/architecture.md", "CONTRIBUTING.md"] {
        for path in captures(&paths, &fs::read_to_string(checkout(page)).unwrap()) {
            assert!(checkout(&path).exists(), "{page} names {path}");
        }
    }
}
