//! Which rows run on which device, against which vendors, and which of them are the same work.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::{panic, thread};

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Device, Problem, Space, Value, Vendor};
use kernsmith_tune::session::Assignment;

use super::libraries::{add_pytorch, check_vendor_names, vendors};
use super::{Observer, Target, TuningError, backends};
use crate::input::Row;

/// The work for one kind of device.
#[derive(Default)]
pub(super) struct Group {
    /// Equal devices, which share the work and its results.
    pub devices: Vec<Device>,
    pub vendors: Vec<Vendor>,
    /// The distinct problems, each with all its calls.
    pub problems: Vec<(Problem, f64)>,
    /// The time of all those calls, for the problems that were timed in the program.
    pub recorded_us: HashMap<Problem, f64>,
    /// For each problem, the vendors that it need not race.
    pub spared: HashMap<Problem, Vec<Vendor>>,
    /// Each row's place in the input, in rising order, and that of its problem.
    pub rows: Vec<(usize, usize)>,
}

/// Groups the rows. It checks everything that the user can have got wrong, and touches no store.
pub(super) fn place(rows: &[Row], target: &Target, observer: &Observer) -> Result<Vec<Group>, TuningError> {
    let (mut groups, mut group_of) = (Vec::<Group>::new(), HashMap::new());
    for (index, row) in rows.iter().enumerate() {
        for id in target.devices_or(row.device) {
            let threads = target.threads.or(row.threads);
            let group = match group_of.entry((id, threads)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(join(&mut groups, backends::device(id, threads)?)),
            };
            if groups[group].rows.last().is_none_or(|&(last, _)| last != index) {
                groups[group].rows.push((index, 0));
            }
        }
    }

    check_vendor_names(&target.vendors, groups.iter().map(|group| group.devices[0].id.kind()))?;
    for group in &mut groups {
        let logged = group.rows.iter().filter_map(|&(index, _)| rows[index].library.as_deref());
        group.vendors = vendors(group.devices[0].id.kind(), &target.vendors, logged, observer);
        group.find_distinct(rows);
        // A program may have asked cuBLASLt itself for an 8-bit product.
        let logged = |row: &Row| backends::vendor(group.devices[0].id.kind(), row.library.as_deref()?);
        let is_pytorchs =
            |row: &Row| row.problem.is_operator() && logged(row).is_none_or(|it| it.name == kernsmith_aten::NAME);
        if group.rows.iter().any(|&(index, _)| is_pytorchs(&rows[index])) {
            add_pytorch(&mut group.vendors, group.devices[0].id.kind(), &target.vendors, observer);
        }
        if target.vendors.is_empty() {
            group.spare_other_builds(rows);
        }
        group.check_fixes(&target.fixes, observer)?;
    }
    Ok(groups)
}

/// Adds a device to the group of its equals, and returns that group's place.
pub(super) fn join(groups: &mut Vec<Group>, device: Device) -> usize {
    let key = DeviceKey::of(&device);
    let place = groups.iter().position(|group| DeviceKey::of(&group.devices[0]) == key).unwrap_or_else(|| {
        groups.push(Group::default());
        groups.len() - 1
    });
    if groups[place].devices.iter().all(|known| known.id != device.id) {
        groups[place].devices.push(device);
    }
    place
}

/// Has equal devices work at the same time. Each is given with its place among them.
pub(super) fn on_each<T: Send>(
    devices: &[Device],
    work: impl Fn(usize, &Device) -> Result<T, TuningError> + Sync,
) -> Result<Vec<T>, TuningError> {
    thread::scope(|scope| {
        let work = &work;
        let others: Vec<_> =
            (1..devices.len()).map(|index| scope.spawn(move || work(index, &devices[index]))).collect();
        let joined = others.into_iter().map(|it| it.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        [work(0, &devices[0])].into_iter().chain(joined).collect()
    })
}

impl Group {
    fn find_distinct(&mut self, rows: &[Row]) {
        let (kind, mut positions) = (self.devices[0].id.kind(), HashMap::new());
        for (index, position) in &mut self.rows {
            *position = *positions.entry(rows[*index].problem.canonical(kind)).or_insert_with_key(|problem| {
                self.problems.push((problem.clone(), 0.0));
                self.problems.len() - 1
            });
            self.problems[*position].1 += rows[*index].calls;
            if let Some(time_us) = rows[*index].time_us {
                *self.recorded_us.entry(self.problems[*position].0.clone()).or_default() += time_us;
            }
        }
    }

    /// A program can have two builds of one library, as NumPy and SciPy each bring an OpenBLAS. A problem then races only
    /// those that took its calls.
    fn spare_other_builds(&mut self, rows: &[Row]) {
        let (kind, mut found) = (self.devices[0].id.kind(), HashMap::new());
        let file = |vendor: &Vendor| vendor.path.canonicalize().ok();
        for &(index, position) in &self.rows {
            let library = rows[index].library.as_deref();
            let others = found.entry(library).or_insert_with(|| {
                let own = library.and_then(|library| backends::vendor(kind, library));
                let is_other =
                    |it: &&Vendor| own.as_ref().is_some_and(|own| own.name == it.name && file(own) != file(it));
                self.vendors.iter().filter(is_other).cloned().collect::<Vec<_>>()
            });
            let spared = self.spared.entry(self.problems[position].0.clone()).or_insert_with(|| others.clone());
            spared.retain(|vendor| others.contains(vendor));
        }
    }

    /// Pinned parameters are a mistake only if they suit none of the problems; the others are left with no kernel.
    fn check_fixes(&self, fixes: &[(String, Value)], observer: &Observer) -> Result<(), TuningError> {
        let mut complaint = None;
        for (problem, _) in self.problems.iter().take_while(|_| !fixes.is_empty()) {
            let space = backends::space(problem, &self.devices[0]);
            if space.families.is_empty() {
                continue;
            }
            match pinned(space, fixes) {
                Err(why) if !observer.is_cancelled() => _ = complaint.get_or_insert(why),
                _ => return Ok(()),
            }
        }
        complaint.map_or(Ok(()), |why| Err(TuningError::Usage(why)))
    }
}

/// A problem with its space, which is too large to keep for every row of an input.
pub(super) fn assignment((problem, calls): &(Problem, f64), device: &Device, fixes: &[(String, Value)]) -> Assignment {
    let space = pinned(backends::space(problem, device), fixes).unwrap_or_default();
    Assignment { calls: *calls, restricted: !fixes.is_empty(), ..Assignment::new(problem.clone(), space) }
}

/// The part of a space that `--fix` leaves, or why there is none.
pub(super) fn pinned(space: Space, fixes: &[(String, Value)]) -> Result<Space, String> {
    fixes.iter().try_fold(space, |space, (name, value)| {
        space.fixed(name, value).map_err(|why| format!("--fix {name}={value}: {why}"))
    })
}
