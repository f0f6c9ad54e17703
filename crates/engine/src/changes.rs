//! What a PyTorch program gets under `run` and `record`: the stored changes, and the operator library.

use std::io;
use std::path::{Path, PathBuf};

use kernsmith_core::plan::{Location, PlanFile};
use kernsmith_dropin::Mode;
use kernsmith_torch::{Cache, Hook, Record, Settings, check_private};

use crate::launch::operator_library;

/// The Python side, unpacked and ready to be loaded.
pub struct Unpacked {
    /// What a process needs in order to load it.
    pub hook: Hook,
    /// Why the stored changes are left out, if they are.
    pub refusal: Option<io::Error>,
    /// Where it is, which may be a temporary folder.
    _cache: Cache,
}

/// Unpacks what a program needs in this mode. With nothing to serve, it gets nothing of the Python side.
pub fn unpack(store: Option<&Path>, mode: Mode) -> io::Result<Option<Unpacked>> {
    let Location { store, plan } = Location::find(store);
    // The drop-in libraries say what is wrong with a plan file.
    let file = plan.filter(|_| mode != Mode::Record).and_then(|path| Some((PlanFile::open(&path).ok()?, path)));
    let has_operators = |file: &PlanFile| file.sections().iter().any(|it| it.vendors.contains(kernsmith_aten::NAME));
    let wants_operators = mode != Mode::Serve || file.as_ref().is_some_and(|(file, _)| has_operators(file));
    let (operators, always) = (wants_operators.then(operator_library).flatten(), mode == Mode::Always);
    let mut changes = file.as_ref().map_or(Ok(Vec::new()), |(file, _)| file.changes()).map_err(io::Error::other)?;
    changes.retain(|(_, json)| Record::json_applies(json, always));
    if changes.is_empty() && operators.is_none() {
        return Ok(None);
    }

    let cache = Cache::open()?;
    let unpack_all = |(file, path): (PlanFile, PathBuf)| {
        // Whoever can write the store decides what its plan file will hold.
        let store = store.filter(|store| store.exists() && Location::plan_beside(store) == path);
        store.iter().chain([&path]).try_for_each(|path| check_private(path))?;
        changes.iter().map(|(key, json)| cache.change(json, || file.code(key).map_err(io::Error::other))).collect()
    };
    let (records, refusal) = match file.filter(|_| !changes.is_empty()).map_or(Ok(Vec::new()), unpack_all) {
        Ok(records) => (records, None),
        Err(error) => (Vec::new(), Some(error)),
    };
    let hook = Hook::new(&cache, &Settings { records, operators, always, ..Settings::default() })?;
    Ok(Some(Unpacked { hook, refusal, _cache: cache }))
}
