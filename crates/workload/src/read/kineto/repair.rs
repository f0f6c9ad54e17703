//! The profiler writes names into its JSON unescaped, and prints `inf` and `nan`. This mends what it can.

use std::fmt::Write;

const EVENT_KEYS: [&str; 8] = ["\"ph\"", "\"name\"", "\"cat\"", "\"pid\"", "\"tid\"", "\"ts\"", "\"dur\"", "\"args\""];

/// Where the event after the first begins: at an object that follows a comma and opens with an event's key.
pub(super) fn next_event(text: &str) -> Option<usize> {
    text.match_indices('{').map(|(at, _)| at).find(|&at| {
        let inside = text[at + 1..].trim_start();
        text[..at].trim_end().ends_with(',') && EVENT_KEYS.iter().any(|key| inside.starts_with(key))
    })
}

/// The first object of `text` as valid JSON, if escaping is all that it lacks, and the length that it had.
pub(super) fn repaired(text: &str) -> (String, usize) {
    let mut json = String::with_capacity(text.len());
    let (mut in_string, mut is_value, mut depth) = (false, false, 0);
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        let after = &text[at + character.len_utf8()..];
        match character {
            '"' if !in_string || ends_string(after) || (!is_value && after.trim_start().starts_with(':')) => {
                is_value = json.trim_end().ends_with(':');
                in_string = !in_string;
                json.push('"');
            }
            '\\' if in_string && is_escape(after) => {
                json.extend([character].into_iter().chain(characters.next().map(|(_, next)| next)))
            }
            '"' | '\\' | '\0'..' ' if in_string => {
                // Writing to a string cannot fail.
                let _ = write!(json, "\\u{:04x}", u32::from(character));
            }
            'a'..='z' | 'A'..='Z' if !in_string && !json.ends_with(|c: char| c.is_ascii_digit()) => {
                let word = text[at..].split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
                json.truncate(json.trim_end_matches('-').len());
                json.push_str(if matches!(word, "true" | "false") { word } else { "null" });
                characters.by_ref().take(word.len() - 1).for_each(drop);
            }
            '{' | '}' if !in_string => {
                json.push(character);
                depth += if character == '{' { 1 } else { -1 };
                if depth <= 0 {
                    return (json, at + 1);
                }
            }
            _ => json.push(character),
        }
    }
    (json, text.len())
}

/// Whether a quote is followed by what follows a value in an event, rather than by more of a name.
fn ends_string(after: &str) -> bool {
    let continues = |rest: &str| rest.trim_start().starts_with([',', '}', ']']) || rest.trim_start().is_empty();
    let after = after.trim_start();
    match after.split_at_checked(1) {
        Some((",", rest)) => rest.trim_start().starts_with('"'),
        Some(("}" | "]", rest)) => continues(rest),
        _ => after.is_empty(),
    }
}

/// In an event that is broken anyway, `\n` or `\t` is more likely part of a Windows path than an escape.
fn is_escape(after: &str) -> bool {
    match after.split_at_checked(1) {
        Some(("\\", _)) => true,
        Some(("\"", rest)) => !ends_string(rest),
        _ => false,
    }
}
