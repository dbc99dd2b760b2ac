//! From a result to the one value that every report renders.

mod attribution;
mod bill;
mod explain;
mod functions;
pub(crate) mod model;
pub(crate) mod pairs;
pub(crate) mod phases;
mod proof;
mod timeline;
mod warnings;

use joulediff_stats::{Change, Method, cliffs_delta, cohens_d, mann_whitney_p, welch_p};

use self::explain::Sampled;
use self::model::{Analysis, Comparison, JSON_FORMAT, Spread, Tests, Verdict, ends};
use self::pairs::{ALPHA, ByRound, Scale, by_round, counts, paired};
pub(crate) use self::proof::samples_in_replacement;
use self::timeline::{Phased, Timeline};
use crate::store::{Design, ImageRecord, Phasing, Purpose, RunSummary, Store, StoreError};

/// What to ask of a result. By default, the first variant is the baseline and the first channel is used.
#[derive(Debug, Default)]
pub(crate) struct Question {
    pub(crate) baseline: Option<String>,
    pub(crate) channel: Option<String>,
    /// In place of the experiment's own.
    pub(crate) phases: Option<Option<Phasing>>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum AnalysisError {
    #[error("the result has no {what} called `{name}`")]
    #[diagnostic(help("choose one of: {known}"))]
    Unknown { what: &'static str, name: String, known: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
}

/// One variant with all its runs.
struct Subject<'a> {
    name: &'a str,
    runs: Vec<&'a RunSummary>,
    energies: ByRound<f64>,
    sampled: Option<Sampled>,
    phased: Option<Phased>,
}

pub(crate) fn analyse(store: &Store, question: &Question) -> Result<Analysis, AnalysisError> {
    let header = store.header()?;
    let channels: Vec<String> = header.channels.iter().map(|channel| channel.name.clone()).collect();
    let channel = position("channel", question.channel.as_deref(), &channels)?;
    let baseline = position("variant", question.baseline.as_deref(), &header.variants)?;
    let runs = store.runs(channel, 0)?;

    let mut all_warnings = store.warnings()?;
    let phasing = question.phases.as_ref().unwrap_or(&header.design.phases);
    let timeline = phasing
        .as_ref()
        .map(|phasing| Timeline::read(store, &runs, phasing, &mut all_warnings))
        .transpose()?
        .flatten();
    let baseline_runs =
        runs.iter().filter(|run| run.slot.variant == baseline && counts(run, Purpose::Verdict));
    let scale = Scale { work: Spread::of(baseline_runs.filter_map(|run| run.work)).map(|work| work.mean) };

    let mut subjects = Vec::new();
    for (index, energies) in by_round(&runs, header.variants.len()).into_iter().enumerate() {
        let runs: Vec<&RunSummary> = runs.iter().filter(|run| run.slot.variant == index).collect();
        let sampled = Sampled::read(store, &runs, channel, scale, timeline.as_ref())?;
        let phased = timeline
            .as_ref()
            .map(|timeline| timeline.of_variant(store, &runs, channel, scale))
            .transpose()?
            .flatten();
        subjects.push(Subject { name: &header.variants[index], runs, energies, sampled, phased });
    }
    let method = method(&subjects, &header.design);
    let alpha = ALPHA / (subjects.len() - 1).max(1) as f64;
    let mut comparisons = Vec::new();
    for (index, subject) in subjects.iter().enumerate().filter(|&(index, _)| index != baseline) {
        let proof = proof::between(store, &runs, [baseline, index], &header.variants)?;
        comparisons.push(Comparison {
            proof,
            ..subject.against(&subjects[baseline], method, alpha, header.design.margin)
        });
    }

    let images = store.images()?;
    let images_of =
        |variant: usize| images.iter().filter(|image| image.variant == variant).cloned().collect();
    let channel = &header.channels[channel];
    let derived = subjects.iter().flat_map(|subject| warnings::about_variant(subject, &header.design));
    for warning in derived.chain(warnings::about_noise(&comparisons, &header.design, channel)) {
        if !all_warnings.contains(&warning) {
            all_warnings.push(warning);
        }
    }
    Ok(Analysis {
        format: JSON_FORMAT,
        result: store.path().to_string_lossy().into_owned(),
        meter: model::Meter {
            name: channel.meter.clone(),
            channel: channel.name.clone(),
            kind: channel.kind,
            covers: channel.covers.clone(),
            channels,
        },
        method: model::Method {
            interval: if method == Method::Student { "paired-t" } else { "confidence-sequence" },
            confidence: 1.0 - ALPHA,
            margin: header.design.margin,
            together: header.design.together,
            seed: header.design.seed,
            work_unit: header.design.units.work,
            score_unit: header.design.units.score,
            phases: timeline.map(|timeline| timeline.method),
        },
        variants: subjects
            .iter()
            .enumerate()
            .map(|(index, subject)| subject.summary(images_of(index)))
            .collect(),
        machine: header.machine,
        comparisons,
        warnings: all_warnings,
    })
}

fn position(what: &'static str, wanted: Option<&str>, names: &[String]) -> Result<usize, AnalysisError> {
    let Some(wanted) = wanted else { return Ok(0) };
    let unknown = || AnalysisError::Unknown { what, name: wanted.to_owned(), known: names.join(", ") };
    names.iter().position(|name| name == wanted).ok_or_else(unknown)
}

/// Student's interval is narrower, but holds only if nothing that was seen had a say in when to stop.
fn method(subjects: &[Subject], design: &Design) -> Method {
    let reached = |subject: &Subject, rounds: u32| {
        subject
            .runs
            .iter()
            .any(|run| run.slot.purpose == Purpose::Verdict && run.slot.round.saturating_add(1) == rounds)
    };
    match design.rounds {
        Some(rounds) if subjects.iter().all(|subject| reached(subject, rounds)) => Method::Student,
        _ => Method::Sequence,
    }
}

impl Subject<'_> {
    /// The runs that the verdict rests on.
    fn counted(&self) -> impl Iterator<Item = &RunSummary> {
        self.runs.iter().copied().filter(|run| counts(run, Purpose::Verdict))
    }

    fn spread(&self, figure: fn(&RunSummary) -> Option<f64>) -> Option<Spread> {
        Spread::of(self.counted().filter_map(figure))
    }

    fn summary(&self, images: Vec<ImageRecord>) -> model::Variant {
        let (energy_j, time_s) = (self.spread(|run| run.energy_j), self.spread(|run| Some(run.time_s)));
        let runs = self.counted().count();
        model::Variant {
            name: self.name.to_owned(),
            runs,
            excluded_runs: self.runs.iter().filter(|run| run.slot.purpose == Purpose::Verdict).count() - runs,
            repeats: self.spread(|run| Some(run.repeats.into())).map(|repeats| repeats.mean),
            energy_j,
            time_s,
            cpu_time_s: self.spread(|run| run.cpu_s),
            power_w: energy_j
                .zip(time_s)
                .filter(|(_, time)| time.mean > 0.0)
                .map(|(energy, time)| energy.mean / time.mean),
            sampling: self.sampled.as_ref().map(|sampled| sampled.quality.clone()),
            work: self.spread(|run| run.work),
            energy_per_work_j: self.spread(|run| Some(run.energy_j? / run.work?)),
            score: self.spread(|run| run.score),
            score_per_watt: self.spread(|run| Some(run.score? * run.time_s / run.energy_j?)),
            phases: self.phased.as_ref().map(|phased| phased.means.clone()),
            images,
        }
    }

    fn against(&self, baseline: &Self, method: Method, alpha: f64, margin: f64) -> Comparison {
        let change = Change::of_pairs(paired(&baseline.energies, &self.energies), method, alpha);
        let (verdict, direction) = match change.map(|change| change.verdict(margin)) {
            Some(joulediff_stats::Verdict::More) => (Verdict::More, Some(1.0)),
            Some(joulediff_stats::Verdict::Less) => (Verdict::Less, Some(-1.0)),
            Some(joulediff_stats::Verdict::Same) => (Verdict::Same, None),
            Some(joulediff_stats::Verdict::Undecided) | None => (Verdict::Undecided, None),
        };
        let rounds = change.map_or(0, |change| change.rounds());
        let [first, second] =
            [baseline, self].map(|subject| subject.energies.values().copied().collect::<Vec<_>>());
        let sampled = self.sampled.as_ref().zip(baseline.sampled.as_ref());
        let within =
            |phase, delta| sampled.and_then(|(ours, theirs)| ours.within_phase(theirs, phase, delta));
        Comparison {
            baseline: baseline.name.to_owned(),
            variant: self.name.to_owned(),
            change: change.map(|change| change.estimate()),
            interval: change.and_then(|change| change.interval()).map(ends),
            verdict,
            rounds,
            more_rounds: change
                .and_then(|change| change.rounds_to_decide(margin))
                .map(|all| all - rounds)
                .filter(|&more| more > 0),
            tests: Tests {
                welch_p: welch_p(&first, &second),
                mann_whitney_p: mann_whitney_p(&first, &second),
                cohens_d: cohens_d(&first, &second),
                cliffs_delta: cliffs_delta(&first, &second),
            },
            explanation: sampled.and_then(|(ours, theirs)| ours.against(theirs, direction)),
            phases: self
                .phased
                .as_ref()
                .zip(baseline.phased.as_ref())
                .and_then(|(ours, theirs)| ours.against(theirs, direction, within)),
            proof: None,
        }
    }
}
