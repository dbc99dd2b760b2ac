//! Rendering an analysis or a plan. Nothing is computed here, and nothing is printed.

mod numbers;
pub(crate) mod plan;
mod sentences;
pub(crate) mod terminal;

pub(crate) use self::numbers::rounded;

/// Users' text made harmless to a terminal: control characters are shown, not obeyed.
pub(crate) fn plain(text: &str) -> String {
    let shown = |character: char| match character {
        '\n' | '\t' => " ".to_owned(),
        _ if character.is_control() => character.escape_unicode().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(shown).collect()
}
