//! Printing. Unlike `println!`, nothing here panics when the other end has gone.

use std::io::{self, Write};

use console::Style;
use miette::{Diagnostic, miette};
use serde_json::json;

use crate::analysis::model::JSON_FORMAT;
use crate::report::plain;
use crate::secrets::Secrets;

/// A line for the person watching, on standard error.
pub(super) fn say(line: &str) {
    let _ = writeln!(io::stderr(), "  {}", plain(line));
}

pub(super) fn json(document: &serde_json::Value) -> miette::Result<()> {
    print(&format!("{document:#}\n"))
}

pub(super) fn print(text: &str) -> miette::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(miette!(help = "check where standard output goes", "cannot print: {cause}"))
        }
        _ => Ok(()),
    }
}

pub(super) fn error(error: &dyn Diagnostic, as_json: bool) {
    let secrets = Secrets::from_environment();
    let safe = |text: String| secrets.hide(&text).lines().map(plain).collect::<Vec<_>>().join("\n");
    let (message, help) = (safe(error.to_string()), error.help().map(|help| safe(help.to_string())));
    let label = |word, style: Style| style.bold().for_stderr().apply_to(word);
    let mut text = format!("{} {message}\n", label("error:", Style::new().red()));
    if let Some(help) = &help {
        text += &format!("{} {help}\n", label("help:", Style::new().cyan()));
    }
    let _ = io::stderr().write_all(text.as_bytes());
    if as_json {
        let _ = json(&json!({ "format": JSON_FORMAT, "error": { "message": message, "help": help } }));
    }
}
