//! Whether a run wrote what the baseline's did.

use crate::job::Tolerance;

/// How `found` differs from `expected`, if it does. With a tolerance, numbers in the text may differ by that much.
pub(super) fn difference(found: &[u8], expected: &[u8], tolerance: Option<Tolerance>) -> Option<String> {
    if found == expected {
        return None;
    }
    let is_newline = |byte: &u8| *byte == b'\n';
    let (mut found, mut expected) = (found.split(is_newline), expected.split(is_newline));
    for line in 1.. {
        match (found.next(), expected.next()) {
            (None, None) => break,
            (Some(a), Some(b)) if a == b || tolerance.is_some_and(|tolerance| agree(a, b, tolerance)) => {}
            (a, b) => return Some(format!("line {line} is {}, where the baseline's is {}", shown(a), shown(b))),
        }
    }
    None
}

fn shown(line: Option<&[u8]>) -> String {
    const BYTES: usize = 200;
    line.map_or_else(
        || "missing".into(),
        |line| format!("{:?}", String::from_utf8_lossy(&line[..line.len().min(BYTES)])),
    )
}

fn agree(found: &[u8], expected: &[u8], tolerance: Tolerance) -> bool {
    let (Ok(found), Ok(expected)) = (str::from_utf8(found), str::from_utf8(expected)) else { return false };
    let (found, expected) = (words(found), words(expected));
    let is_close = |(a, b): (&&str, &&str)| match (a.parse(), b.parse()) {
        (Ok(a), Ok(b)) => tolerance.accepts(a, b),
        _ => a == b,
    };
    found.len() == expected.len() && found.iter().zip(&expected).all(is_close)
}

fn words(line: &str) -> Vec<&str> {
    line.split(|c: char| c.is_whitespace() || ",;:=()[]{}".contains(c)).filter(|word| !word.is_empty()).collect()
}
