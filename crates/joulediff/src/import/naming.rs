//! Telling from its path which variant a recording belongs to, and which run it is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::find::RECORDINGS;
use crate::patterns::compile;
use crate::store::Warning;

const RUN: &str = r"(?:run|trial|rep|iter|iteration)[-_ ]?";

/// A run's number or date, at the end of a name; or its number at the start.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(
        r"(?i)(?:^|[-_ ])(?:\d{{4}}-\d\d-\d\d.*|\d{{8}}.*|(?:{RUN})?\d+|\(\d+\))$|^(?:{RUN}\d+|\d{{1,3}})_"
    ))
});
static RUN_FOLDER: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"(?i)^(?:{RUN})?\d+$")));
static DIGEST: LazyLock<Regex> = LazyLock::new(|| compile(r"@(?:sha\d{3}[:_-]?[0-9A-Za-z]*|[0-9a-f]{7,})$"));
/// docker-energy's folder for one sitting.
static SITTING: LazyLock<Regex> = LazyLock::new(|| compile(r"^experiment-\d{8}T\d{6}$"));

/// A recording's path, taken apart.
pub(super) struct Place {
    folder: PathBuf,
    stem: String,
}

/// What the paths of some recordings were taken to mean.
pub(super) struct Naming {
    /// Each one's variant and run.
    pub(super) names: Vec<(String, String)>,
    /// Whether like-named variants in different folders had to be told apart.
    pub(super) are_qualified: bool,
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
        Self {
            folder: folder.unwrap_or_default(),
            stem: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    pub(super) fn run(self) -> String {
        self.stem
    }

    /// The folder that it belongs to, its name without its run, and its run. A folder of its own may be the run.
    fn parts(&self, is_alone: bool) -> (&Path, String, String) {
        let own = last(&self.folder);
        let is_run = RUN_FOLDER.is_match(&own)
            && (is_alone || own.contains(char::is_alphabetic))
            && !NUMBER.is_match(&self.stem);
        match self.folder.parent().filter(|_| is_run) {
            Some(above) => (above, if is_alone { String::new() } else { self.stem.clone() }, own),
            None => (&self.folder, NUMBER.replace(&self.stem, "").into_owned(), self.stem.clone()),
        }
    }
}

fn last(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A variant is a folder, if there are several and its files are all named alike. Otherwise it is the files' name
/// without their number.
pub(super) fn name(places: &[&Place]) -> Naming {
    let mut counts: HashMap<&Path, usize> = HashMap::new();
    places.iter().for_each(|place| *counts.entry(&place.folder).or_default() += 1);
    let parts: Vec<_> = places.iter().map(|place| place.parts(counts[&*place.folder] == 1)).collect();
    let mut bases: HashMap<&Path, Vec<&str>> = HashMap::new();
    parts.iter().for_each(|(folder, base, _)| bases.entry(folder).or_default().push(base));
    // Names that differ only in digits are alike if none repeats: out1 and out2, but not node18_1, node18_2, node20_1.
    let are_alike = |bases: &Vec<&str>| {
        let distinct = bases.iter().collect::<HashSet<_>>().len();
        let bare: HashSet<String> =
            bases.iter().map(|base| base.replace(|it: char| it.is_ascii_digit(), "")).collect();
        distinct == 1 || distinct == bases.len() && bare.len() == 1
    };
    let variant_folders: HashSet<&Path> =
        bases.iter().filter(|it| bases.len() > 1 && are_alike(it.1)).map(|it| *it.0).collect();
    let identity = |(folder, base, _): &(&Path, String, String)| {
        let is_folder = base.is_empty() || variant_folders.contains(folder);
        let (name, above) =
            if is_folder { (last(folder), folder.parent()) } else { (base.clone(), Some(*folder)) };
        let above = above.into_iter().flatten().map(|it| it.to_string_lossy().into_owned());
        (above.filter(|it| !SITTING.is_match(it) && !RECORDINGS.contains(&&**it)).collect(), name)
    };
    let identities: Vec<(Vec<String>, String)> = parts.iter().map(identity).collect();

    let distinct: BTreeSet<(&[String], &str)> =
        identities.iter().map(|(above, name)| (&**above, bare(name))).collect();
    let are_qualified = distinct.iter().map(|it| it.1).collect::<HashSet<_>>().len() < distinct.len();
    let first = distinct.first().map_or(&[][..], |it| it.0);
    let shared =
        (0..first.len()).take_while(|&at| distinct.iter().all(|it| it.0.get(at) == first.get(at))).count();
    let full = |(above, name): &(Vec<String>, String)| match are_qualified {
        true => [&above[shared..], std::slice::from_ref(name)].concat().join("/"),
        false => name.clone(),
    };
    Naming {
        names: identities.iter().map(full).zip(parts.into_iter().map(|it| it.2)).collect(),
        are_qualified,
    }
}

/// A note if the variants and runs from paths came out in a way that is seldom meant.
pub(super) fn doubt(names: &[(String, String)]) -> Option<Warning> {
    let variants = names.iter().map(|it| &it.0).collect::<HashSet<_>>().len();
    let message = match (variants, names) {
        (1, [(variant, one), (_, other)]) if one.starts_with(variant) && one != other => {
            format!("`{one}` and `{other}` are taken for two runs of one variant.")
        }
        (4.., _) if variants == names.len() => "Each file is taken for a variant of its own.".to_owned(),
        _ => return None,
    };
    let help = "keep each variant's runs in a folder of its own, or give the files as NAME=PATH";
    Some(Warning::new("variants-guessed", message).with_help(help))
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
            ("/e/run_1/a.csv /e/run_1/b.csv /e/run_2/a.csv /e/run_2/b.csv", "a b a b"),
            ("/e/1_a.csv /e/2_b.csv /e/a_(3).csv", "a b a"),
            ("/e/mon/n18_1.csv /e/mon/n18_2.csv /e/mon/n20_1.csv /e/tue/x_1.csv", "n18 n18 n20 tue"),
            ("/n/18/x.csv /n/18/y.csv /n/20/x.csv /n/20/y.csv", "18/x 18/y 20/x 20/y"),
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
            assert_eq!(
                name(&places.iter().collect::<Vec<_>>())
                    .names
                    .into_iter()
                    .map(|it| it.0)
                    .collect::<Vec<_>>()
                    .join(" "),
                want,
                "{paths}"
            );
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
