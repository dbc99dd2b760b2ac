//! Rendering an analysis or a plan. Nothing is computed here, and nothing is printed.

pub(crate) mod latex;
pub(crate) mod machine;
pub(crate) mod markdown;
pub(crate) mod page;
pub(crate) mod plan;
mod sentences;
mod tables;
pub(crate) mod terminal;

/// Users' text made harmless to a terminal: control characters are shown, not obeyed.
pub(crate) fn plain(text: &str) -> String {
    let shown = |character: char| match character {
        '\n' | '\t' => " ".to_owned(),
        _ if character.is_control() => character.escape_unicode().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(shown).collect()
}

/// Plain text within so many columns. It is shortened in the middle, since commands tend to differ at their ends.
fn shortened(text: &str, columns: usize) -> String {
    let text = plain(text);
    if console::measure_text_width(&text) <= columns {
        return text;
    }
    let within = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let fits = |it: &char| {
            room.checked_sub(console::measure_text_width(it.encode_utf8(&mut [0; 4])).max(1))
                .map(|left| room = left)
                .is_some()
        };
        characters.take_while(fits).collect()
    };
    let start = within(&mut text.chars(), columns / 2);
    let end = within(&mut text.chars().rev(), columns.saturating_sub(1) / 2);
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}
