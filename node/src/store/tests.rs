use serde::Deserialize;
use serde_json::json;

use super::*;

/// A store from before migration 009 with these rows, after that migration.
fn migrated(inserts: &str) -> Connection {
    let sql = Connection::open_in_memory().unwrap();
    for batch in MIGRATIONS[..8].iter().chain([&inserts, &MIGRATIONS[8]]) {
        sql.execute_batch(batch).unwrap();
    }
    sql
}

#[derive(Serialize, Deserialize)]
struct LandPlan(Value);

impl RequestPlan for LandPlan {
    const KIND: &'static str = "land";
}

#[test]
fn journal_rows_become_open_operations_or_retry_notes() {
    let sql = migrated(
        r#"INSERT INTO journal VALUES
            ('landing', x'0aff', 2, '{"operation": "land", "task": "t", "visitor": {"machine": "b"}}'),
            ('adding', x'01', 1, '{"operation": "add"}'),
            ('sending', x'02', 3, '{"operation": "send", "generation": "g"}')"#,
    );

    let open: Vec<(String, String)> = rows(&sql, "SELECT kind, key FROM operations ORDER BY at", []).unwrap();
    assert_eq!(json!(open), json!([["add", "adding"], ["land", "landing"]]));
    let Requested { request, plan: LandPlan(plan) } = rove_runtime::operations::all(&sql).unwrap().remove(0);
    assert_eq!((request.id.as_str(), &request.fingerprint[..]), ("landing", &[0x0a, 0xff][..]));
    assert_eq!(plan["visitors"], json!([{"machine": "b"}]));
    let notes: Vec<RetryNote> = records(&sql, "SELECT record FROM retry_notes", []).unwrap();
    assert!(matches!(&notes[..], [RetryNote::Send { generation }] if generation == "g"));
}

#[test]
fn unfinished_work_in_other_records_becomes_open_operations() {
    let sql = migrated(
        r#"INSERT INTO tasks VALUES
            ('deleting', '{"deletion": {"phase": "running"}}'),
            ('undeletable', '{"deletion": {"phase": "error"}}'),
            ('owner', '{"workspace": {"owner": null}}'),
            ('sharer', '{"workspace": {"owner": "owner"}}');
        INSERT INTO tabs VALUES
            ('deleting', 'tab-1', '{"owes_checkpoint": false}'),
            ('owner', 'tab-1', '{"owes_checkpoint": true}'),
            ('sharer', 'tab-1', '{"owes_checkpoint": true}');
        INSERT INTO delegations VALUES ('delegated', NULL, '{}', NULL), ('archived', 1, '{}', NULL);
        INSERT INTO runs VALUES ('pending', 'r', 2, 1, NULL, '{}'), ('finished', 'r', 1, 0, NULL, '{}');
        INSERT INTO moves VALUES ('leaving', 'source', NULL, '{}'), ('ended', 'source', 1, '{}')"#,
    );

    let open: Vec<(String, String)> = rows(&sql, "SELECT kind, key FROM operations ORDER BY kind", []).unwrap();
    let expected = json!([
        ["checkpoint", "owner"],
        ["delegation", "delegated"],
        ["delete", "deleting"],
        ["departure", "leaving"],
        ["routine-run", "pending"],
    ]);
    assert_eq!(json!(open), expected);
}
