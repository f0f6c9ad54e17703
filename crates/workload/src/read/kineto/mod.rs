//! Traces of PyTorch's profiler (Kineto), in the Chrome trace format, from 2021 on, and those of XLA's.

mod arguments;
mod event;
mod repair;
mod stream;
mod xla;

use std::collections::BTreeMap;
use std::io::Read;

use event::{Event, Key};
use foldhash::HashMap;
use serde::Deserialize;

use super::source::mentions;
use crate::tensor::joined;
use crate::text::{counted, duration};
use crate::trace::{Activity, Flow, KernelNames, Launch, Role, Span, Timeline};
use crate::{Error, Format, Peaks, Profile, RowKind, printable};

/// The most categories of left-out events that are told apart.
const MAX_CATEGORIES: usize = 8;

pub(super) fn resembles(head: &[u8]) -> bool {
    match head.trim_ascii_start().first() {
        Some(b'{') => ["\"traceEvents\"", "\"deviceProperties\""].iter().any(|key| mentions(head, key)),
        Some(b'[') => mentions(head, "\"ph\"") && mentions(head, "\"ts\""),
        _ => false,
    }
}

pub(super) fn read(source: impl Read) -> Result<Profile, Error> {
    let mut reader = Reader::default();
    let outcome = stream::for_each_event(source, |event| reader.add(event))?;
    let is_pytorchs = !reader.timeline.spans.is_empty() || !reader.timeline.activities.is_empty();
    let mut profile = if !is_pytorchs && reader.xla.has_ops() {
        reader.xla.into_profile(&mut reader.kernel_names)
    } else if is_pytorchs || reader.left_out.is_empty() {
        let mut profile = reader.timeline.into_profile(Format::PyTorch)?;
        profile.warnings.extend(left_out_warning(&reader.left_out));
        profile
    } else {
        return Err(Error::OtherKind("this is a Chrome trace, but it has no ops of PyTorch's or XLA's".to_owned()));
    };

    let rank = metadata::<Distributed>(&outcome.metadata, "distributedInfo").map(|info| info.rank);
    profile.rows.iter_mut().for_each(|row| row.rank = row.rank.or(rank));
    let devices = metadata::<Vec<DeviceProperties>>(&outcome.metadata, "deviceProperties").unwrap_or_default();
    if let Some(used) = profile.rows.iter().find_map(|row| row.device)
        && let Some(device) = devices.iter().find(|device| device.id == used).or(devices.first())
    {
        profile.peaks = Peaks::traced(&device.name, [device.compute_major, device.compute_minor], device.num_sms);
        profile.device = Some(device.name.clone()).filter(|name| !name.is_empty());
    }

    let damage = [
        (outcome.repaired, "repaired", "with broken strings or numbers"),
        (outcome.dropped, "dropped", "that could not be read"),
    ];
    for (count, verb, why) in damage.into_iter().rev().filter(|&(count, ..)| count > 0) {
        profile.warnings.insert(0, format!("{verb} {} {why}", counted(count, "event")));
    }
    if let Some(partial) = outcome.truncated {
        let (read, dropped) = (counted(reader.events, "event"), counted(partial, "partial event"));
        let warning = format!("the trace is truncated: read {read}, dropped {dropped} and all that followed");
        profile.warnings.insert(0, warning);
    }
    Ok(profile)
}

fn left_out_warning(categories: &BTreeMap<String, (u64, f64)>) -> Option<String> {
    let each = categories.iter().map(|(category, &(count, time_ns))| {
        let time = if time_ns > 0.0 { format!(" ({})", duration(time_ns)) } else { String::new() };
        format!("{} {}{time}", counted(count, "event"), printable(category))
    });
    (!categories.is_empty()).then(|| format!("left out what kernsmith does not read: {}", joined(each, "; ")))
}

#[derive(Deserialize)]
struct Distributed {
    rank: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceProperties {
    id: u32,
    name: String,
    compute_major: u32,
    compute_minor: u32,
    num_sms: u32,
}

/// One value of the trace's outer object. It is found by its key alone, since other values there may be broken.
fn metadata<T: for<'a> Deserialize<'a>>(text: &str, key: &str) -> Option<T> {
    let value = text.split_once(&format!("\"{key}\""))?.1.trim_start().strip_prefix(':')?;
    T::deserialize(&mut serde_json::Deserializer::from_str(value)).ok()
}

#[derive(Clone, Copy)]
enum Category {
    Host(Role),
    Launch,
    Device(RowKind),
    /// The time in which the profiler was on.
    Window,
    /// No work of the program: the profiler's own, a wait, or a host range drawn again on a GPU's track.
    Remark,
}

impl Category {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "cpu_op" | "Operator" | "operator" => Self::Host(Role::Op),
            "user_annotation" => Self::Host(Role::Annotation),
            "python_function" => Self::Host(Role::Frame),
            "Runtime" | "runtime" => Self::Launch,
            "kernel" | "Kernel" | "mtia_ccp_events" => Self::Device(RowKind::Kernel),
            "gpu_memcpy" | "Memcpy" | "memcpy" => Self::Device(RowKind::Memcpy),
            "gpu_memset" | "Memset" | "memset" => Self::Device(RowKind::Memset),
            "Trace" => Self::Window,
            "overhead" | "gpu_user_annotation" | "cuda_sync" | "cuda_event" => Self::Remark,
            // Each kind of accelerator has its own: `cuda_runtime`, `xpu_driver` and so on.
            _ if name.ends_with("_runtime") || name.ends_with("_driver") => Self::Launch,
            _ => return None,
        })
    }
}

#[derive(Default)]
struct Reader {
    timeline: Timeline,
    kernel_names: KernelNames,
    /// Numbers for the processes and threads that have names instead.
    numbers_of_names: HashMap<String, u32>,
    key: String,
    events: u32,
    xla: xla::Events,
    /// The count and the time of the ranges that are not read, by what they are.
    left_out: BTreeMap<String, (u64, f64)>,
}

impl Reader {
    fn add(&mut self, event: &Event<'_>) -> Result<(), Error> {
        let order = self.events;
        self.events = self.events.saturating_add(1);
        let category = event.fields.text(Key::Cat);
        let phase = event.fields.text(Key::Ph);
        if matches!(&*phase, "s" | "f") && matches!(&*category, "fwdbwd" | "forward_backward") {
            if let Some((id, time)) = event.fields.integer(Key::Id).zip(event.fields.nanoseconds(Key::Ts)) {
                let thread = self.thread(event);
                self.timeline.flows.push(Flow { id, is_start: phase == "s", time, thread, order });
            }
            return Ok(());
        }
        let duration = || event.fields.nanoseconds(Key::Dur).filter(|&duration| Timeline::is_possible(duration));
        let category = match (&*phase, Category::named(&category)) {
            ("X", Some(Category::Remark)) => return Ok(()),
            ("X", Some(category)) => category,
            ("X", None) => {
                self.xla.add(event);
                let what =
                    if category.is_empty() { "without a category".to_owned() } else { format!("of `{category}`") };
                self.leave_out(what, duration());
                return Ok(());
            }
            ("B" | "b", _) => {
                self.leave_out("with the end written apart".to_owned(), None);
                return Ok(());
            }
            ("M", _) => {
                self.xla.name_track(event);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let Some((start, duration)) = event.fields.nanoseconds(Key::Ts).zip(duration()) else {
            self.timeline.mistimed += 1;
            return Ok(());
        };
        let args = &event.args;
        let correlation = args.integer(Key::Correlation);
        let external_id = args.integer(Key::ExternalId).filter(|&id| id != 0);
        match category {
            Category::Host(role) => {
                if arguments::signature_key(event, role, &mut self.key) {
                    let signature = self.timeline.signature(&self.key, || Ok(arguments::signature(event, role)))?;
                    let (thread, end, seq) =
                        (self.thread(event), start.saturating_add(duration), args.integer(Key::Seq));
                    self.timeline.spans.push(Span { start, end, thread, signature, seq, external_id, order });
                }
            }
            Category::Launch => {
                let (process, thread) = (self.process(event), self.thread(event));
                let replays_graph = event.fields.raw(Key::Name).is_some_and(|name| name.contains("GraphLaunch"));
                let launch = |id| Launch { correlation: (process, id), start, thread, replays_graph, order };
                self.timeline.launches.extend(correlation.map(launch));
            }
            Category::Window => self.timeline.windows.push(start..start.saturating_add(duration)),
            Category::Remark => {}
            Category::Device(kind) => {
                let track = self.process(event);
                self.timeline.activities.push(Activity {
                    kind,
                    name: self.kernel_names.get(&event.fields.text(Key::Name)),
                    start,
                    time: duration.unsigned_abs(),
                    process: None,
                    track,
                    correlation,
                    external_id,
                    device: args.integer(Key::Device).or_else(|| event.fields.integer(Key::Pid)),
                    stream: args.integer(Key::Stream).or_else(|| event.fields.integer(Key::Tid)),
                    grid: args.parse(Key::Grid),
                    block: args.parse(Key::Block),
                    bytes: args.integer(Key::Bytes),
                    order,
                });
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, what: String, duration: Option<i64>) {
        let has_room = self.left_out.len() < MAX_CATEGORIES || self.left_out.contains_key(&what);
        let (count, time_ns) =
            self.left_out.entry(if has_room { what } else { "of other categories".into() }).or_default();
        *count += 1;
        *time_ns += duration.unwrap_or(0) as f64;
    }

    fn process(&mut self, event: &Event<'_>) -> u32 {
        event.fields.integer(Key::Pid).unwrap_or_else(|| u32::MAX / 2 + self.number_of_name(event, Key::Pid))
    }

    fn thread(&mut self, event: &Event<'_>) -> u32 {
        let number = event.fields.integer(Key::Tid).unwrap_or_else(|| -i64::from(self.number_of_name(event, Key::Tid)));
        let process = self.process(event);
        self.timeline.thread((process, number))
    }

    fn number_of_name(&mut self, event: &Event<'_>, key: Key) -> u32 {
        let next = self.numbers_of_names.len() as u32 + 1;
        *self.numbers_of_names.entry(event.fields.text(key).into_owned()).or_insert(next)
    }
}
