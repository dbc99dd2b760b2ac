//! `completions` and `man`. Both are made from the definition of the command line, and so cannot fall behind it.

use std::path::Path;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use miette::IntoDiagnostic;

use super::reporting::unwritable;
use super::{Cli, Ending, output};
use crate::files;
use crate::words::count;

pub(super) fn completions(shell: Shell) -> miette::Result<Ending> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "joulediff", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| Ending::Done)
}

pub(super) fn man(folder: Option<&Path>) -> miette::Result<Ending> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let named = folder.and_then(|it| command.find_subcommand(it));
    let Some(folder) = folder.filter(|_| named.is_none()) else {
        let mut page = Vec::new();
        manual_of(named.unwrap_or(&command)).render(&mut page).into_diagnostic()?;
        return output::print(&String::from_utf8_lossy(&page)).map(|()| Ending::Done);
    };
    let (mut to_do, mut pages) = (vec![&command], 0);
    while let Some(command) = to_do.pop() {
        let page = manual_of(command);
        let path = folder.join(page.get_filename());
        files::replace(&path, |out| page.render(out)).map_err(|cause| unwritable(&path, &cause))?;
        to_do.extend(command.get_subcommands());
        pages += 1;
    }
    output::say(&format!("Wrote {} to {}.", count(pages, "page"), folder.display()));
    Ok(Ending::Done)
}

fn manual_of(command: &Command) -> Man {
    Man::new(command.clone()).source(concat!("joulediff ", env!("CARGO_PKG_VERSION")))
}
