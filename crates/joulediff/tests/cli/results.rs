//! Opening stored results: those of every format version, and files that are not results.

use std::fs;
use std::path::Path;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

fn with_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let fixture = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap();
    fs::write(sandbox.path("r.db"), fixture).unwrap();
    sandbox
}

#[test]
fn a_version_1_result_opens_whole_and_is_left_unchanged() {
    let sandbox = with_fixture("format-1.db");
    let before = fs::read(sandbox.path("r.db")).unwrap();
    insta::assert_snapshot!("format-1", sandbox.run("report r.db").stdout);
    assert_eq!(fs::read(sandbox.path("r.db")).unwrap(), before);
}

/// Every path to a value in a document, with `[]` for any element of a list.
fn paths(value: &serde_json::Value, path: &str, found: &mut std::collections::BTreeSet<String>) {
    match value {
        serde_json::Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| paths(field, &format!("{path}.{key}"), found))
        }
        serde_json::Value::Array(items) => {
            items.iter().for_each(|item| paths(item, &format!("{path}[]"), found))
        }
        _ => drop(found.insert(format!("{path}\n"))),
    }
}

/// Scripts rely on these. The snapshot may gain lines, but never lose one.
#[test]
fn the_json_keeps_its_fields() {
    let mut found = Default::default();
    paths(&with_fixture("format-1.db").json("report r.db"), "", &mut found);
    insta::assert_snapshot!("json-fields", found.into_iter().collect::<String>());
}

#[test]
fn another_baseline_inverts_the_change() {
    let sandbox = with_fixture("format-1.db");
    let forward = sandbox.json("report r.db");
    let backward = sandbox.json(&format!("report r.db --baseline {}", forward["variants"][1]["name"]));
    let ratio = |document: &serde_json::Value| 1.0 + number(&document["comparisons"][0]["change"]);
    assert!((ratio(&forward) * ratio(&backward) - 1.0).abs() < 1e-9);
    assert_eq!(
        forward["comparisons"][0]["functions"][0]["name"],
        backward["comparisons"][0]["functions"][0]["name"]
    );
    assert_has(&sandbox.error("report r.db --baseline nobody"), &["no variant called `nobody`"]);
}

#[test]
fn what_is_not_a_result_is_named_and_left_alone() {
    let sandbox = with_fixture("format-1.db");
    sandbox.write("notes.txt", "my only copy");
    sandbox.write("empty", "");
    sandbox.sh("cp r.db future.db; cp r.db view.db; head -c 9000 r.db > cut.db");
    let change =
        |name, sql| rusqlite::Connection::open(sandbox.path(name)).unwrap().execute_batch(sql).unwrap();
    change("other.db", "CREATE TABLE t (x)");
    change("future.db", "PRAGMA user_version = 99");
    change(
        "view.db",
        "DROP TABLE warnings; CREATE VIEW warnings AS WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT * FROM n) SELECT * FROM n",
    );
    for (file, want) in [
        ("missing", "No such file"),
        ("tmp", "not a joulediff result"),
        ("notes.txt", "not a joulediff result"),
        ("other.db", "not a joulediff result"),
        ("empty", "no experiment yet"),
        ("cut.db", "damaged"),
        ("view.db", "damaged"),
        ("future.db", "upgrade joulediff"),
    ] {
        assert_has(&sandbox.error(&format!("report {file}")), &[want]);
    }
    assert_has(&sandbox.error("compare true --out notes.txt --resume"), &["not a joulediff result"]);
    assert_eq!(sandbox.read("notes.txt"), "my only copy");
}

#[test]
fn a_damaged_result_gives_a_report_or_an_error_and_never_a_panic() {
    let sandbox = with_fixture("format-1.db");
    let whole = fs::read(sandbox.path("r.db")).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for attempt in 0..150 {
        let mut bytes = whole.clone();
        (0..10).for_each(|_| bytes[rng.random_range(100..whole.len())] = rng.random());
        fs::write(sandbox.path("r.db"), bytes).unwrap();
        let ran = sandbox.run("report r.db");
        assert!(matches!(ran.code, Some(0 | 2)), "attempt {attempt}: {}", ran.stderr);
    }
}
