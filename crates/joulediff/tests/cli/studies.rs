//! The experiments under `studies/`.

use crate::containers::{Engine, has_docker};
use crate::support::*;

const STUDIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../studies");

#[test]
fn every_study_is_a_valid_plan() {
    let sandbox = Sandbox::new();
    let files = sandbox.sh(&format!("find '{STUDIES}' -name '*.toml'"));
    assert!(files.lines().count() >= 3);
    for file in files.lines() {
        assert!(
            sandbox.json(&format!("run '{file}' --dry-run"))["variants"].as_array().unwrap().len() >= 2,
            "{file}"
        );
    }
}

#[test]
fn redis_on_musl_uses_more_in_lrange_because_of_memcpy() {
    let has_source =
        std::env::var_os("REDIS_TARBALL").is_some() || std::path::Path::new("/usr/bin/apt-get").exists();
    needs!(
        has_source && can_sample() && cfg!(target_arch = "x86_64"),
        "Redis's source, permission to sample, and x86-64"
    );
    let sandbox = Sandbox::new();
    for file in ["host.toml"].into_iter().chain((has_docker() && is_root()).then_some("experiment.toml")) {
        let engine = (file != "host.toml").then(Engine::take);
        let mut command = sandbox.command(&format!(
            "run '{STUDIES}/redis-libc/{file}' --together --rounds 3 --explain-rounds 1 --json"
        ));
        // Redis's Makefile takes these, and builds in half the time.
        command.env("OPTIMIZATION", "-O1").env("CFLAGS", "-g0");
        let ran: Ran = command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).output().unwrap().into();
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        let comparison = &ran.json()["comparisons"][0];
        assert!(number(&comparison["change"]) > 0.05, "{comparison:#}");
        assert!(each(&comparison["phases"], "name")[0].starts_with("LRANGE"), "{comparison:#}");
        assert_eq!(comparison["functions"][0]["name"], "memcpy");
        assert_eq!(ran.json()["variants"][0]["work"]["mean"], 70_000.0);
        engine.iter().for_each(Engine::assert_clean);
    }
}
