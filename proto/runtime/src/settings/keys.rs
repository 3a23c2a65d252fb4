//! Finds the row of a key as a person has typed it, and says what is wrong with an entry of the file.

use super::kind::Kind;
use super::setting::Row;
use super::table::ROWS;
use crate::basics::*;

/// Each key by its [`skeleton`]. That of a family with any members is the key's start, up to its last dot.
static NAMES: LazyLock<HashMap<String, (String, &Row)>> = LazyLock::new(|| {
    let names = ROWS.iter().flat_map(|row| row.members_or_one().map(|member| (row.key_of(member), *row)));
    names.map(|(name, row)| (skeleton(&name), (name, row))).collect()
});

/// What is left of a name whatever its case and its punctuation.
fn skeleton(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The setting that `key` stands for, spelt as Rove reads it.
pub(super) fn find(key: &str) -> Option<(String, &'static Row)> {
    let whole = NAMES.get(&skeleton(key)).filter(|(name, _)| !name.ends_with('.')).cloned();
    whole.or_else(|| {
        let (start, id) = key.split_once('.')?;
        let (name, row) = NAMES.get(&skeleton(start)).filter(|(name, _)| name.ends_with('.'))?;
        Some((format!("{name}{id}"), *row))
    })
}

pub(super) fn is_read(key: &str) -> bool {
    find(key).is_some_and(|(name, _)| name == key)
}

pub(super) fn takes_text(key: &str) -> bool {
    find(key).is_some_and(|(_, row)| matches!(row.kind, Kind::Text | Kind::TimeZone))
}

/// What is wrong with an entry, in words that begin with its key. Blocks.
///
/// A key that is like none of Rove's is no fault, since the file is shared with other builds.
pub(super) fn fault(key: &str, value: &Value) -> Option<String> {
    if value.is_null() {
        return None;
    }
    match find(key) {
        Some((name, _)) if name != key => Some(format!("{key} is ignored: the setting is spelled {name}")),
        Some((_, row)) => {
            let wanted = row.kind.wanted_instead_of(value)?;
            Some(format!("{key} takes {wanted}, not {:.80}", value.to_string()))
        }
        None => nested(key, value).map(|name| format!("{key} is ignored: keys are not nested, so write {name:?}")),
    }
}

/// A setting that has been written as objects inside each other.
fn nested(key: &str, value: &Value) -> Option<String> {
    value.as_object()?.iter().find_map(|(inner, value)| {
        let key = format!("{key}.{inner}");
        find(&key).map(|(name, _)| name).or_else(|| nested(&key, value))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_default_has_its_keys_type_and_kind() {
        crate::settings::table::read_defaults();
        for row in ROWS {
            for member in row.members_or_one() {
                assert_eq!(fault(&row.key_of(member), &row.default_of(member)), None);
            }
        }
    }

    #[test]
    fn only_an_id_can_be_any_text() {
        assert!(is_read("lastActiveVendor./home/me/my.app"));
        let unread = "web.perTask.* web.perTask web.perDay.fetch.x sandbox.openai.keyfile autoRouting.fast.engine \
            models.local.url delegation.engine.claude engineCommand";
        unread.split_whitespace().for_each(|key| assert!(!is_read(key), "{key}"));
    }

    #[test]
    fn every_key_names_a_wrong_type_and_a_wrong_case() {
        for (name, row) in NAMES.values() {
            let key = if name.ends_with('.') { format!("{name}7") } else { name.clone() };
            let wrong = if matches!(row.kind, Kind::Switch) { json!("true") } else { json!(true) };
            assert!(fault(&key, &wrong).unwrap().starts_with(&format!("{key} takes ")), "{key}");
            assert!(
                fault(&key.to_uppercase(), &wrong).unwrap().ends_with(&format!("the setting is spelled {key}")),
                "{key}"
            );
        }
    }

    #[test]
    fn other_ways_to_write_a_key_are_named_and_the_keys_of_other_builds_are_not() {
        assert!(fault("worktree.clone_ignored", &json!(false)).unwrap().ends_with("worktree.cloneIgnored"));
        assert!(fault("web", &json!({"perDay": {"fetch": 3}})).unwrap().contains("web.perDay.fetch"));
        assert_eq!(fault("experimental.autoStatus", &json!(true)), None);
    }
}
