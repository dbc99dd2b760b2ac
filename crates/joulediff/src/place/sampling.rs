//! The sampler on a task, here or on another machine.

use joulediff_profile::{Options, Sampler};
use serde::{Deserialize, Serialize};

use super::Refusal;
use super::far::FarSampler;
use crate::store::{Frame, Module, ModuleKind, Profile, Stack};

/// See [`Options`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SamplerOptions {
    pub(crate) rate: u32,
    pub(crate) concurrent: usize,
    pub(crate) stack_bytes: Option<u32>,
}

pub(crate) enum Attached {
    Here(Sampler),
    Far(FarSampler),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sampled {
    /// Its times are those of the monotonic clock.
    pub(crate) profile: Profile,
    /// How many samples had too short a copy of the stack.
    pub(crate) cut_short: u64,
}

impl Attached {
    pub(super) fn here(keeper: u32, wanted: SamplerOptions) -> Result<Self, Refusal> {
        let mut options = Options::default();
        (options.rate, options.concurrent) = (wanted.rate, wanted.concurrent);
        options.stack_bytes = wanted.stack_bytes.unwrap_or(options.stack_bytes);
        Sampler::attach(&[keeper], &options).map(Self::Here).map_err(Refusal::of)
    }

    pub(crate) fn finish(self) -> Sampled {
        match self {
            Self::Here(sampler) => stored(sampler.finish()),
            Self::Far(sampler) => sampler.finish(),
        }
    }
}

fn stored(sampled: joulediff_profile::Profile) -> Sampled {
    use joulediff_profile::ModuleKind as Found;
    let module = |module: joulediff_profile::Module| Module {
        kind: match module.kind {
            Found::Program => ModuleKind::Program,
            Found::Library => ModuleKind::Library,
            Found::Kernel => ModuleKind::Kernel,
            Found::Jit => ModuleKind::Jit,
            _ => ModuleKind::Unknown,
        },
        library: module.library,
        path: module.path,
        build_id: module.build_id,
    };
    let ahead_ns = namespace_ahead_ns().unwrap_or_default();
    let profile = Profile {
        period: sampled.period,
        includes_kernel: sampled.includes_kernel,
        lost: sampled.lost,
        samples: sampled.samples.iter().map(|it| (it.time_ns as i64 + ahead_ns, it.stack)).collect(),
        stacks: sampled
            .stacks
            .into_iter()
            .map(|it| Stack { frames: it.frames, subject: it.subject })
            .collect(),
        frames: sampled
            .frames
            .into_iter()
            .map(|it| Frame { module: it.module, name: it.name, address: it.address })
            .collect(),
        modules: sampled.modules.into_iter().map(module).collect(),
    };
    Sampled { profile, cut_short: sampled.cut_short }
}

/// The kernel stamps samples by the first time namespace's clock, whichever we are in.
fn namespace_ahead_ns() -> Option<i64> {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let mut parts = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?.split_whitespace();
    Some(parts.next()?.parse::<i64>().ok()? * 1_000_000_000 + parts.next()?.parse::<i64>().ok()?)
}
