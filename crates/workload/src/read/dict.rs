//! PyProf's intermediate format: one Python dictionary for each kernel, on a line of its own.

use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use foldhash::HashMap;

use super::literal::Literal;
use super::marker::{described_arguments, literal, python_call};
use super::source::mentions;
use crate::error::MAX_ITEM_BYTES;
use crate::text::counted;
use crate::torch::{Call, Context};
use crate::trace::{Charge, KernelNames, Launched, charge, clues};
use crate::{Direction, Error, Format, Profile, Row, Text};

pub(super) fn resembles(head: &[u8]) -> bool {
    head.split(|&byte| byte == b'\n').any(|line| {
        line.trim_ascii_start().starts_with(b"{")
            && ["'kShortName'", "\"kShortName\""].iter().any(|key| mentions(line, key))
    })
}

/// A kernel, with the call that it is costed by.
struct Record {
    launched: Launched,
    call: Option<Rc<Call>>,
    /// For a backward kernel that took its call from a forward kernel, that kernel's `sub`.
    forward_sub: Option<u32>,
}

pub(super) fn read(source: impl Read) -> Result<Profile, Error> {
    let mut source = BufReader::new(source);
    let mut names = KernelNames::default();
    let mut records = Vec::new();
    let mut dropped = Vec::new();
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        match source.by_ref().take(MAX_ITEM_BYTES as u64).read_until(b'\n', &mut line)? {
            0 => break,
            MAX_ITEM_BYTES => return Err(Error::too_long("a line")),
            _ => {}
        }
        // Files joined with `cat` have a byte-order mark within them.
        for text in str::from_utf8(&line)
            .map_err(io::Error::other)?
            .split('\r')
            .map(|text| text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}')))
        {
            if !text.is_empty() {
                let record = literal(text)?.map(|fields| record(&fields, &mut names)).transpose()?.flatten();
                record.map_or_else(|| dropped.push(number), |record| records.push(record));
            }
        }
    }
    if records.is_empty() {
        return Err(Error::Damaged(
            "no line is a dictionary of literals with a `kShortName` and a `kDuration`".to_owned(),
        ));
    }
    link_backward(&mut records);
    let mut profile = Profile::new(Format::PyProf, costed(records));
    if let Some(first) = dropped.first() {
        let lines = counted(dropped.len(), "line");
        profile
            .warnings
            .push(format!("dropped {lines} that could not be read as a kernel's record, the first at line {first}"));
    }
    Ok(profile)
}

fn record(fields: &Literal, names: &mut KernelNames) -> Result<Option<Record>, Error> {
    let (Some(short), Some(time)) = (fields.get("kShortName").text(), fields.get("kDuration").integer()) else {
        return Ok(None);
    };
    let outermost = |key: &str| fields.get(key).texts().next();
    let parsed = |key: &str| outermost(key).map(literal).transpose().map(Option::flatten);
    let mut call = parsed("marker")?.as_ref().and_then(python_call);
    if let Some((call, description)) = call.as_mut().zip(parsed("reprMarkers")?) {
        call.arguments.extend(described_arguments(&description));
    }
    let long = fields.get("kLongName").text().unwrap_or(short);
    let texts = |key: &str| fields.get(key).texts().map(Text::from).collect();
    let numbers = |key: &str| fields.get(key).integers().unwrap_or_default().into();
    let triple = |key: &str| fields.get(key).integers()?.try_into().ok();
    let row = Row {
        name: short.into(),
        long_name: long.into(),
        op: outermost("op").unwrap_or_default().into(),
        module: outermost("mod").unwrap_or_default().into(),
        sub: fields.get("subSeqId").integer().unwrap_or(0),
        direction: if fields.get("dir").text() == Some("bprop") { Direction::Backward } else { Direction::Forward },
        layer: texts("layer"),
        stack: texts("trace"),
        seq: numbers("seqId"),
        alt_seq: numbers("altSeqId"),
        time_ns: Some(time),
        thread: fields.get("tid").integer(),
        device: fields.get("device").integer(),
        stream: fields.get("stream").integer(),
        grid: triple("grid"),
        block: triple("block"),
        ..Row::default()
    };
    // The long name has the template arguments, which tell more, unless it names another kernel altogether.
    let name = names.get(if long.contains(short.rsplit("::").next().unwrap_or(short)) { long } else { short });
    Ok(Some(Record { launched: Launched { row, name, bytes: None }, call: call.map(Rc::new), forward_sub: None }))
}

/// A backward kernel without a marker takes after the latest forward kernel of its device with its sequence number.
fn link_backward(records: &mut [Record]) {
    let mut by_seq = HashMap::default();
    let mut by_alt_seq = HashMap::default();
    for position in 0..records.len() {
        let (earlier, [record, ..]) = records.split_at_mut(position) else { break };
        let row = &mut record.launched.row;
        if row.direction == Direction::Forward {
            by_seq.extend(row.seq.iter().map(|&seq| ((row.device, seq), position)));
            by_alt_seq.extend(row.alt_seq.iter().map(|&seq| ((row.device, seq), position)));
        } else if record.call.is_none()
            && let Some(key) = row.seq.first().map(|&seq| (row.device, seq))
            && let Some(&forward) = by_seq.get(&key).or(by_alt_seq.get(&key))
        {
            let Record { launched: Launched { row: forward, .. }, call, .. } = &earlier[forward];
            (row.op, row.module, row.forward_op) =
                (forward.op.clone(), forward.module.clone(), Some(forward.op.clone()));
            (row.layer, row.stack) = (forward.layer.clone(), forward.stack.clone());
            (record.call, record.forward_sub) = (call.clone(), Some(forward.sub));
        }
    }
}

/// The kernels of one call follow each other, with `sub` counting up.
fn costed(records: Vec<Record>) -> Vec<Row> {
    let mut rows = Vec::with_capacity(records.len());
    let mut records = records.into_iter().peekable();
    while let Some(Record { launched, call, forward_sub }) = records.next() {
        let mut kernels = vec![launched];
        while let Some(next) = records.next_if(|next| {
            let (last, row) = (&kernels[kernels.len() - 1].row, &next.launched.row);
            row.sub > last.sub && (&row.op, row.direction) == (&last.op, last.direction) && next.call == call
        }) {
            kernels.push(next.launched);
        }
        let context = Context {
            backward: kernels[0].row.direction == Direction::Backward && forward_sub.is_some(),
            forward_sub: forward_sub.unwrap_or(0),
            clues: clues(&kernels),
            ..Context::default()
        };
        charge(&call.map(|call| Charge::of(&call, &context)).unwrap_or_default(), &mut kernels);
        let call = rows.len() as u64;
        rows.extend(kernels.into_iter().map(|kernel| Row { call, ..kernel.row }));
    }
    rows
}
