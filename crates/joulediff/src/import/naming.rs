//! Telling from its path which variant a recording belongs to, and which run it is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::find::RECORDINGS;

const RUN: &str = r"(?:run|trial|rep|iter|iteration)[-_ ]?";

/// A run's number or date, at the end of a name.
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r"(?i)(?:^|[-_ ])(?:\d{{4}}-\d\d-\d\d.*|\d{{8}}.*|(?:{RUN})?\d+)$")));
static RUN_FOLDER: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"(?i)^(?:{RUN})?\d+$")));
static DIGEST: LazyLock<Regex> = LazyLock::new(|| compile(r"@(?:sha\d{3}[:_-]?[0-9A-Za-z]*|[0-9a-f]{7,})$"));
/// docker-energy's folder for one sitting.
static SITTING: LazyLock<Regex> = LazyLock::new(|| compile(r"^experiment-\d{8}T\d{6}$"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are valid")
}

/// A recording's path, taken apart.
pub(super) struct Place {
    folder: PathBuf,
    stem: String,
    pub(super) run: String,
}

impl Place {
    pub(super) fn of(path: &Path) -> Self {
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // A linked folder goes by the link's name, but `..` has to be followed to have one.
        let folder = if folder.components().any(|it| it.as_os_str() == "..") {
            folder.canonicalize()
        } else {
            std::path::absolute(folder)
        };
        let mut folder = folder.unwrap_or_default();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let own = last(&folder);
        if RUN_FOLDER.is_match(&own) && !stem.contains(|it: char| it.is_ascii_digit()) {
            folder.pop();
            return Self { folder, stem: String::new(), run: own };
        }
        Self { folder, stem: stem.clone(), run: stem }
    }
}

fn last(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The variant of each place; and whether like-named variants in different folders had to be told apart.
///
/// A variant is a folder, if there are several and its files are all named alike. Otherwise it is the files' name
/// without their number.
pub(super) fn variants(places: &[&Place]) -> (Vec<String>, bool) {
    let mut kinds: HashMap<&Path, HashSet<String>> = HashMap::new();
    for Place { folder, stem, .. } in places {
        kinds
            .entry(folder)
            .or_default()
            .insert(NUMBER.replace(stem, "").replace(|it: char| it.is_ascii_digit(), ""));
    }
    let identity = |Place { folder, stem, .. }: &Place| {
        let (name, above) = match NUMBER.replace(stem, "") {
            name if name.is_empty() || kinds.len() > 1 && kinds[&**folder].len() == 1 => {
                (last(folder), folder.parent())
            }
            name => (name.into_owned(), Some(&**folder)),
        };
        let above = above.into_iter().flatten().map(|it| it.to_string_lossy().into_owned());
        (above.filter(|it| !SITTING.is_match(it) && !RECORDINGS.contains(&&**it)).collect(), name)
    };
    let identities: Vec<(Vec<String>, String)> = places.iter().map(|place| identity(place)).collect();

    let distinct: BTreeSet<(&[String], &str)> =
        identities.iter().map(|(above, name)| (&**above, bare(name))).collect();
    if distinct.iter().map(|it| it.1).collect::<HashSet<_>>().len() == distinct.len() {
        return (identities.into_iter().map(|(_, name)| name).collect(), false);
    }
    let first = &identities[0].0;
    let shared =
        (0..first.len()).take_while(|&at| distinct.iter().all(|it| it.0.get(at) == first.get(at))).count();
    (
        identities
            .iter()
            .map(|(above, name)| [&above[shared..], std::slice::from_ref(name)].concat().join("/"))
            .collect(),
        true,
    )
}

fn bare(name: &str) -> &str {
    DIGEST.find(name).filter(|digest| digest.start() > 0).map_or(name, |digest| &name[..digest.start()])
}

/// Distinct names, each without its digest unless another would then be the same.
pub(super) fn without_digests(names: &[&str]) -> Vec<String> {
    let shortest = |name: &&str| match names.iter().filter(|other| bare(other) == bare(name)).count() {
        1 => bare(name).to_owned(),
        _ => (*name).to_owned(),
    };
    names.iter().map(shortest).collect()
}

/// Two names that differ only as a slip of the hand or another keyboard would make them.
pub(super) fn look_alike(names: &[String]) -> Option<[&str; 2]> {
    let outline = |name: &str| {
        let name: String = console::strip_ansi_codes(name).nfkc().filter(|it| !it.is_control()).collect();
        name.trim_end_matches('.').to_lowercase()
    };
    let mut seen = HashMap::new();
    names.iter().find_map(|name| seen.insert(outline(name), name).map(|earlier| [&**earlier, name]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_come_from_folders_or_from_file_names() {
        for (paths, want) in [
            ("/e/a/run-1.tsv /e/a/run-2.tsv /e/b/run-3.tsv", "a a b"),
            ("/e/a/run-1.tsv", "a"),
            ("/e/a/out1.csv /e/a/out2.csv /e/b/out1.csv", "a a b"),
            ("/e/a/1/energy.csv /e/a/2/energy.csv /e/b/run-1/energy.csv", "a a b"),
            (
                "/e/gzip-9_1.csv /e/gzip-9_run2.csv /e/py3.11.csv /e/xz_20240312_143151.csv",
                "gzip-9 gzip-9 py3.11 xz",
            ),
            (
                "/e/results/experiment-20240101T000000/w/a/1.tsv /e/results/experiment-20240102T000000/w/a/1.tsv",
                "a a",
            ),
            ("/e/web/energy/a/1.csv /e/db/energy/a/1.csv /e/db/energy/b/1.csv", "web/a db/a db/b"),
        ] {
            let places: Vec<Place> = paths.split(' ').map(|path| Place::of(Path::new(path))).collect();
            assert_eq!(variants(&places.iter().collect::<Vec<_>>()).0.join(" "), want, "{paths}");
        }
    }

    #[test]
    fn a_digest_is_dropped_unless_it_tells_two_apart() {
        let names = ["a@sha256b060f", "b@sha256:1234", "b@sha256:5678", "node@18", "c", "c@0123abcd"];
        assert_eq!(
            without_digests(&names),
            ["a", "b@sha256:1234", "b@sha256:5678", "node@18", "c", "c@0123abcd"]
        );
    }
}
