//! The parameters that variants share, as a size and the command line change them.

use super::closest;
use super::format::{Experiment, Size};
use super::mistake::Mistake;
use crate::experiment::parameters::Values;

/// The size of traced runs.
const TRACE: &str = "trace";

/// What the command line asks of an experiment file.
#[derive(Default)]
pub(crate) struct Choice {
    pub(crate) size: Option<String>,
    pub(crate) parameters: Vec<(String, String)>,
}

pub(super) struct Sized<'a> {
    pub(super) size: Option<&'a Size>,
    pub(super) parameters: Values,
    /// Those of traced runs, if they have their own.
    pub(super) traced: Option<Values>,
}

pub(super) fn choose<'a>(experiment: &'a Experiment, choice: &Choice) -> Result<Sized<'a>, Mistake> {
    let names: Vec<&str> = experiment.parameters.keys().map(String::as_str).collect();
    let check = |name: &str, keys: &[&str]| match names.contains(&name) {
        true => Ok(()),
        false => Err(Mistake::at(
            keys,
            format!("[parameters] has no `{name}`"),
            one_of(name, &names, "add it there"),
        )),
    };
    for (size, own) in &experiment.sizes {
        own.parameters.keys().try_for_each(|name| check(name, &["sizes", size, "parameters", name]))?;
    }
    choice.parameters.iter().try_for_each(|(name, _)| check(name, &["parameters"]))?;

    let find = |name: &String| {
        let known: Vec<&str> = experiment.sizes.keys().map(String::as_str).collect();
        let help = one_of(name, &known, "leave out --size");
        experiment
            .sizes
            .get(name)
            .ok_or_else(|| Mistake::at(&["sizes"], format!("there is no size called `{name}`"), help))
    };
    let size = choice.size.as_ref().map(find).transpose()?;
    let values = |size: &'a Size| size.parameters.iter().map(|(name, value)| (name.clone(), value.0.clone()));
    let written = experiment.parameters.iter().map(|(name, value)| (name.clone(), value.0.clone()));
    let parameters: Values =
        written.chain(size.into_iter().flat_map(values)).chain(choice.parameters.clone()).collect();
    let traced =
        experiment.sizes.get(TRACE).map(|size| parameters.clone().into_iter().chain(values(size)).collect());
    Ok(Sized { size, parameters, traced })
}

fn one_of(wrong: &str, known: &[&str], otherwise: &str) -> String {
    match closest(wrong, known) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => otherwise.to_owned(),
        None => format!("choose one of: {}", known.join(", ")),
    }
}
