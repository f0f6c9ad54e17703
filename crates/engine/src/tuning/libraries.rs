//! Which vendor libraries race.

use std::collections::{BTreeSet, HashSet};

use kernsmith_core::{DeviceKind, Vendor};
use kernsmith_tune::session::Testbed;
use kernsmith_tune::store::{VendorResult, Winner};

use super::{Observer, TuningError, backends};

/// Refuses a `--vendor` that suits none of these back ends.
pub fn check_vendor_names(names: &[String], kinds: impl Iterator<Item = DeviceKind>) -> Result<(), TuningError> {
    let kinds: Vec<_> = kinds.collect();
    let is_known = |name: &str| {
        name.eq_ignore_ascii_case("none") || kinds.iter().any(|&kind| backends::vendor(kind, name).is_some())
    };
    let Some(unknown) = names.iter().find(|name| !kinds.is_empty() && !is_known(name)) else { return Ok(()) };
    let found: Vec<_> =
        kinds.iter().flat_map(|&kind| (backends::of(kind).vendors)()).map(|vendor| vendor.name).collect();
    let found = if found.is_empty() { "none".to_owned() } else { found.join(", ") };
    Err(TuningError::Usage(format!(
        "--vendor {unknown}: it is neither the file of a vendor library for this device, nor the name of one that was found ({found})"
    )))
}

/// The libraries that the user names, else those of a call log, else all that are found.
pub(super) fn vendors<'a>(
    kind: DeviceKind,
    named: &[String],
    logged: impl Iterator<Item = &'a str>,
    observer: &Observer,
) -> Vec<Vendor> {
    let mut vendors: Vec<_> = named.iter().filter_map(|name| backends::vendor(kind, name)).collect();
    if named.iter().any(|name| name.eq_ignore_ascii_case("none")) {
        return vendors;
    }
    if vendors.is_empty() {
        for library in logged.collect::<BTreeSet<_>>() {
            match backends::vendor(kind, library) {
                Some(vendor) => vendors.push(vendor),
                None => observer.warn(&format!("the log's library {library} is not here to be raced")),
            }
        }
    }
    let mut paths = HashSet::new();
    vendors.retain(|vendor| paths.insert(vendor.path.canonicalize().unwrap_or_else(|_| vendor.path.clone())));
    if vendors.is_empty() { (backends::of(kind).vendors)() } else { vendors }
}

/// Adds PyTorch, which is the rival of operators, unless the user has named other libraries. It takes seconds to load, so
/// no other race has it.
pub(super) fn add_pytorch(vendors: &mut Vec<Vendor>, kind: DeviceKind, named: &[String], observer: &Observer) {
    let is_wanted = named.is_empty() || named.iter().any(|name| name.eq_ignore_ascii_case(kernsmith_aten::NAME));
    if is_wanted && vendors.iter().all(|vendor| vendor.name != kernsmith_aten::NAME) {
        match kernsmith_aten::find(kind) {
            Some(pytorch) => vendors.push(pytorch),
            None => observer.warn(
                "no PyTorch was found to race, so `run` will not serve its operators; tune a log from `record`, or name \
                 its libtorch with --vendor",
            ),
        }
    }
}

/// Lets winners race the libraries of their last races again. Returns those that are not on this machine.
pub(super) fn add_earlier<'a>(
    testbed: &mut Testbed,
    winners: impl Iterator<Item = &'a Winner>,
) -> Vec<&'a VendorResult> {
    let (kind, mut seen, mut absent) = (testbed.device.id.kind(), HashSet::new(), Vec::new());
    let earlier = winners.flat_map(|winner| &winner.vendors).filter(|raced| raced.times.is_some());
    for raced in earlier.filter(|raced| seen.insert((&raced.path, &raced.build))) {
        if testbed.vendors.iter().any(|vendor| raced.is_library(vendor)) {
            continue;
        }
        let in_place =
            raced.path.as_deref().filter(|path| path.is_file()).and_then(|path| backends::vendor_at(kind, path));
        let elsewhere = || {
            (backends::of(kind).vendors)()
                .into_iter()
                .chain(kernsmith_aten::find(kind))
                .find(|vendor| raced.is_build(vendor))
        };
        match in_place.or_else(elsewhere) {
            Some(vendor) => {
                testbed.vendors.push(vendor);
                testbed.optional_vendors += 1;
            }
            None => absent.push(raced),
        }
    }
    absent
}
