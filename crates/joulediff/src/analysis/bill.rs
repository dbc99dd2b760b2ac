//! One sampled run's energy, function by function.

use std::collections::BTreeMap;

use crate::store::{Frame, ModuleKind, Profile, Stack};

pub(super) const KERNEL: &str = "kernel";
pub(super) const UNNAMED: &str = "[unnamed]";
pub(super) const NOT_SAMPLED: &str = "[not sampled]";

/// The function that a sample is billed to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Payer {
    pub(super) name: String,
    /// `kernel` for the time that the function spent in the kernel.
    pub(super) library: String,
    /// For a function known only by its address: the build in which that address means something.
    pub(super) build: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Charge {
    pub(super) joules: f64,
    pub(super) callers: BTreeMap<String, f64>,
    pub(super) inside: BTreeMap<String, f64>,
    pub(super) in_program: bool,
}

impl Charge {
    pub(super) fn add(&mut self, other: &Self) {
        self.joules += other.joules;
        self.in_program |= other.in_program;
        for (ours, theirs) in [(&mut self.callers, &other.callers), (&mut self.inside, &other.inside)] {
            theirs.iter().for_each(|(name, joules)| *ours.entry(name.clone()).or_default() += joules);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Bill(pub(super) BTreeMap<Payer, Charge>);

impl Bill {
    /// From the energy of each of some samples, given with the index of its stack.
    pub(super) fn of(profile: &Profile, samples: impl Iterator<Item = (u32, f64)>) -> Self {
        let mut by_stack: BTreeMap<u32, f64> = BTreeMap::new();
        samples.for_each(|(stack, joules)| *by_stack.entry(stack).or_default() += joules);
        let mut bill = Self::default();
        for (stack, joules) in by_stack {
            let stack = &profile.stacks[stack as usize];
            let frame = |&id: &u32| &profile.frames[id as usize];
            let charge = bill.0.entry(payer(profile, stack)).or_default();
            charge.joules += joules;
            charge.in_program |=
                profile.modules[subject(profile, stack).module as usize].kind == ModuleKind::Program;
            let (inner, outer) = stack.frames.split_at(stack.subject);
            let own = label(profile, frame(&outer[0]));
            if let Some(caller) =
                outer.iter().map(|id| label(profile, frame(id))).find(|caller| *caller != own)
            {
                *charge.callers.entry(caller).or_default() += joules;
            }
            if let Some(leaf) =
                inner.first().and_then(|id| frame(id).name.as_ref()).filter(|&leaf| *leaf != own)
            {
                *charge.inside.entry(leaf.clone()).or_default() += joules;
            }
        }
        bill
    }

    pub(super) fn add_unsampled(&mut self, library: &str, joules: f64) {
        if joules != 0.0 {
            let payer = Payer { name: NOT_SAMPLED.to_owned(), library: library.to_owned(), build: None };
            self.0.entry(payer).or_default().joules += joules;
        }
    }
}

pub(super) fn subject<'a>(profile: &'a Profile, stack: &Stack) -> &'a Frame {
    &profile.frames[stack.frames[stack.subject] as usize]
}

fn payer(profile: &Profile, stack: &Stack) -> Payer {
    let frame = subject(profile, stack);
    let module = &profile.modules[frame.module as usize];
    let innermost = &profile.modules[profile.frames[stack.frames[0] as usize].module as usize];
    let library =
        if innermost.kind == ModuleKind::Kernel { KERNEL.to_owned() } else { module.library.clone() };
    match (&frame.name, frame.address, &module.build_id) {
        (Some(name), _, _) => Payer { name: name.clone(), library, build: None },
        (None, Some(_), Some(build)) => {
            Payer { name: label(profile, frame), library, build: Some(build.clone()) }
        }
        _ => Payer { name: UNNAMED.to_owned(), library, build: None },
    }
}

/// A function's name, or else where it is.
pub(super) fn label(profile: &Profile, frame: &Frame) -> String {
    let library = &profile.modules[frame.module as usize].library;
    match (&frame.name, frame.address) {
        (Some(name), _) => name.clone(),
        (None, Some(address)) => format!("{library}+{address:#x}"),
        (None, None) => library.clone(),
    }
}
