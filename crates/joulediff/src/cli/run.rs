//! `run`: from an experiment file to a plan.

use std::path::{Path, PathBuf};

use clap::Args;

use super::options::{self, Measuring};
use super::reporting::Reporting;
use super::{Ending, measure};
use crate::experiment::{Plan, file};

#[derive(Args)]
pub(super) struct Run {
    /// The experiment file, or a folder that holds an experiment.toml
    #[arg(default_value = "experiment.toml")]
    experiment: PathBuf,
    #[command(flatten)]
    sizing: Sizing,
    #[command(flatten)]
    pub(super) measuring: Measuring,
    #[command(flatten)]
    pub(super) reporting: Reporting,
}

/// What to ask of an experiment file.
#[derive(Args)]
pub(super) struct Sizing {
    /// Run the experiment at one of the sizes that it lists, such as paper
    #[arg(long, value_name = "NAME")]
    size: Option<String>,
    /// Give one of its [parameters] another value
    #[arg(long, value_name = "NAME=VALUE", value_parser = options::assignment)]
    set: Vec<(String, String)>,
}

impl Sizing {
    pub(super) fn is_given(&self) -> bool {
        self.size.is_some() || !self.set.is_empty()
    }

    pub(super) fn plan(&self, experiment: &Path, measuring: &Measuring) -> miette::Result<Plan> {
        let mut plan =
            file::read(experiment, &file::Choice { size: self.size.clone(), parameters: self.set.clone() })?;
        measuring.apply_to(&mut plan);
        Ok(plan)
    }
}

impl Run {
    pub(super) fn plan(&self) -> miette::Result<Plan> {
        self.sizing.plan(&self.experiment, &self.measuring)
    }

    pub(super) fn run(&self) -> miette::Result<Ending> {
        measure::run(self.plan()?, &self.measuring, &self.reporting)
    }
}
