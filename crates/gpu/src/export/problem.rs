//! `problem.h`: the operands that the exported program makes, and the results that it expects.

use kernsmith_core::host::Poison;
use kernsmith_core::problem::{Fill, Operand};
use kernsmith_core::trial::Data;
use kernsmith_core::{Device, Element, Failure, FailureKind, Problem, Trial, host};

use super::Parts;
use crate::op;

/// The results of each written array that are listed.
const SAMPLES: usize = 128;
const MAX_COPIES: f64 = 2048.0;

pub(super) fn header(problem: &Problem, device: &Device, parts: &Parts) -> Result<String, Failure> {
    if op::of(problem).is_some_and(|op| !op.can_export()) {
        return Err(FailureKind::Unsupported.because(format!("kernels of {} cannot be exported", problem.op())));
    }
    let (operands, trial) = (problem.operands(), Trial::standard(Data::Random, problem));
    let room = device.memory_bytes as f64 / 4.0 / problem.footprint();
    let copies = (parts.rotation_bytes / problem.bytes()).ceil().min(room).clamp(1.0, MAX_COPIES) as usize;
    let list = |trial: Trial| trial.scalars(problem).into_iter().map(number).collect::<Vec<_>>().join(", ");
    let mut lines = vec![
        "// The problem, as the checking program sees it.\n".to_owned(),
        format!("#define PROBLEM_TEXT {}", quoted(problem.to_string().as_bytes())),
        format!("#define DEVICE_MODEL {}", quoted(device.model.as_bytes())),
        format!("#define FLOP_COUNT {:?}\n#define BYTE_COUNT {:?}", problem.flops(), problem.bytes()),
        format!("#define OPERAND_COUNT {}\n#define COPY_COUNT {copies}", operands.len()),
        format!("#define SCRATCH_POISON {:#x}u", Poison::SCRATCH.word()),
        format!("#define LAUNCH(buffers, scalars) \\\n    {}\n", parts.launch),
        format!("static const double scalars[] = {{{}}};", list(trial)),
        format!("static const double timed_scalars[] = {{{}}};\n", list(Trial::timing(problem))),
        "static const struct operand operands[] = {".to_owned(),
        "    // name, element, lines, length, ld, batch, stride, bytes, is_drawn, is_written, seed, poison, given, mask"
            .to_owned(),
    ];
    for (index, operand) in operands.iter().enumerate() {
        let Operand { name, layout, fill, is_written, .. } = operand;
        let element = match operand.element {
            Element::Float(dtype) => dtype.name().to_uppercase(),
            Element::I32 => "I32".to_owned(),
            Element::U64 => "U64".to_owned(),
            _ => "BYTE".to_owned(),
        };
        let sizes = [layout.lines, layout.length, layout.ld, layout.batch, layout.stride, operand.bytes()];
        let pattern = trial.pattern(index, operand);
        let figures = sizes.into_iter().chain([pattern.is_some(), *is_written].map(usize::from));
        let figures = figures.map(|figure| figure.to_string()).collect::<Vec<_>>().join(", ");
        let (seed, poison) = (pattern.map_or(0, |pattern| pattern.key), Poison::new(operand.element, index).word());
        let given = if let Fill::Given(bytes) = fill { quoted(bytes) } else { "NULL".to_owned() };
        let contents =
            format!("{seed:#x}u, {poison:#x}u, {given}, {:#x}", pattern.map_or(0, |pattern| pattern.bits[0]));
        lines.push(format!("    {{\"{name}\", ELEMENT_{element}, {figures}, {contents}}},"));
    }
    lines.push("};\n".to_owned());
    let own_samples = op::of(problem).and_then(|op| op.exported_samples(&trial));
    lines.push(own_samples.map_or_else(|| listed_samples(problem, &operands, &trial), Ok)?);
    Ok(lines.join("\n"))
}

/// Some results of the host's reference.
fn listed_samples(problem: &Problem, operands: &[Operand], trial: &Trial) -> Result<String, Failure> {
    let (mut rows, mut whole) = (String::new(), None);
    let written = operands.iter().enumerate().filter(|(_, operand)| operand.is_written);
    for (position, (index, operand)) in written.enumerate() {
        let (layout, size) = (operand.layout, operand.element.unit_bytes());
        let elements = layout.batch * layout.lines * layout.length;
        let count = elements.min(SAMPLES);
        let offset = |sample: usize| {
            let element = sample * (elements - 1) / (count - 1).max(1);
            let line = element / layout.length;
            layout.offset(line / layout.lines, line % layout.lines, element % layout.length)
        };
        let offsets = Vec::from_iter((0..count).map(offset));
        let sampled = problem.sampled_reference(trial, &offsets);
        if sampled.is_none() && whole.is_none() {
            whole = Some(trial.bounds(&**problem, 1.0)?);
        }
        for (sample, offset) in offsets.into_iter().enumerate() {
            let (bounds, at) = match &sampled {
                Some(bounds) => (bounds, sample),
                None => (&whole.as_deref().unwrap_or_default()[position], offset),
            };
            let [low, high] = [&bounds.low, &bounds.high].map(|bytes| &bytes[at * size..][..size]).map(|bytes| {
                number(match operand.element {
                    Element::Float(dtype) => host::decode(dtype, bytes)[0],
                    Element::I32 => i32::from_ne_bytes(bytes.as_chunks().0[0]).into(),
                    _ => u64::from_ne_bytes(bytes.as_chunks().0[0]) as f64,
                })
            });
            rows += &format!("    {{{index}, {offset}, {low}, {high}}},\n");
        }
    }
    Ok(include_str!("files/listed_samples.h").replace("    LISTED_SAMPLES\n", &rows))
}

fn number(value: f64) -> String {
    format!("{value:?}").replace("inf", "INFINITY").replace("NaN", "NAN")
}

/// A string literal of C. A question mark is escaped too, since two of them start a trigraph.
fn quoted(text: &[u8]) -> String {
    let byte = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.iter().copied().map(byte).collect::<String>())
}
