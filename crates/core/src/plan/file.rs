//! The bytes of a plan file. A program reads its directory, and then only the records that its calls need.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 8, 4 | A magic word, and the format's version |
//! | 32, 8 | The directory's BLAKE3 hash, and its length |
//! | That many | The directory, in postcard |
//! | The rest | The [records](super::records) |
//!
//! In format 1, the hash is followed by the whole [`Plan`] in postcard.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::records::{Contents, Index, Reader, Span, Writer, decode};
use super::{Change, DeviceKey, DevicePlan, Entry, Plan, Volumes};
use crate::{Deflated, Limits, Problem};

const MAGIC: &[u8; 8] = b"KSMTPLAN";
/// The magic word, the version and the hash.
const HEAD_BYTES: u64 = 44;
/// A file up to this size is read at once, and not kept open.
const SMALL_BYTES: u64 = 16 << 10;

/// Postcard does not describe its fields, so any change to a type inside [`Plan`] needs a new version.
pub const FORMAT_VERSION: u32 = 2;

/// Why a plan file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is some other kind of file.
    #[error("it is not a plan file; `kernsmith store pack` writes one")]
    NotAPlan,
    /// Another release wrote it.
    #[error("its format is version {0}, and this build reads up to version {FORMAT_VERSION}; upgrade kernsmith")]
    Version(u32),
    /// It was cut short or altered.
    #[error("it is damaged; `kernsmith store pack` writes it again")]
    Damaged,
}

impl PlanError {
    /// Whether there is simply no file, as before the first tuning.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::NotFound)
    }
}

#[derive(Serialize, Deserialize)]
struct Directory {
    /// The bytes of all the records, so that a file that was cut short is refused at once.
    length: u64,
    sections: Vec<Section>,
    binaries: Index,
    volumes: Span,
    /// The keys and records of the changes, and their code by key.
    changes: Span,
    code: Index,
}

/// What an open file holds for one kind of device.
#[derive(Debug, Serialize, Deserialize)]
pub struct Section {
    /// The kind of device.
    pub key: DeviceKey,
    /// The names of the libraries that its winners raced.
    pub vendors: BTreeSet<String>,
    limits: Limits,
    entries: Index,
    predictor: Span,
}

/// An open plan file. Each part is checked as it is read. Replacing the file by another does not affect it.
pub struct PlanFile {
    directory: Directory,
    records: Reader,
}

impl PlanFile {
    /// Opens a plan file of any format.
    pub fn open(path: &Path) -> Result<Self, PlanError> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > SMALL_BYTES {
            return Self::of(Contents::File(file));
        }
        let mut bytes = Vec::with_capacity(metadata.len().min(SMALL_BYTES) as usize + 1);
        // A path to some endless device should not cost a host program its memory.
        (&mut file).take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
        if bytes == MAGIC {
            file.read_to_end(&mut bytes)?;
        }
        Self::of(Contents::Memory(bytes))
    }

    fn of(contents: Contents) -> Result<Self, PlanError> {
        let total = contents.len()?;
        let head = contents.read(0, total.min(HEAD_BYTES + 8))?;
        let rest = head.strip_prefix(MAGIC).ok_or(PlanError::NotAPlan)?;
        let (version, rest) = rest.split_first_chunk().ok_or(PlanError::Damaged)?;
        let hashed = |start: u64, length: u64| {
            let hash = rest.first_chunk().filter(|_| start.checked_add(length).is_some_and(|end| end <= total));
            let hash: &[u8; blake3::OUT_LEN] = hash.ok_or(PlanError::Damaged)?;
            Some(contents.read(start, length)?).filter(|bytes| blake3::hash(bytes) == *hash).ok_or(PlanError::Damaged)
        };
        match u32::from_le_bytes(*version) {
            1 => Ok(Self::from(&decode::<Plan>(&hashed(HEAD_BYTES, total.saturating_sub(HEAD_BYTES))?)?)),
            FORMAT_VERSION => {
                let length = u64::from_le_bytes(*rest.last_chunk().ok_or(PlanError::Damaged)?);
                let directory: Directory = decode(&hashed(HEAD_BYTES + 8, length)?)?;
                let start = HEAD_BYTES + 8 + length;
                let records = Reader { contents, start, length: total - start };
                if records.length == directory.length {
                    Ok(Self { directory, records })
                } else {
                    Err(PlanError::Damaged)
                }
            }
            other => Err(PlanError::Version(other)),
        }
    }

    /// One for each kind of device.
    pub fn sections(&self) -> &[Section] {
        &self.directory.sections
    }

    /// A canonical problem's winner in one of this file's sections.
    pub fn entry(&self, section: &Section, problem: &Problem) -> Result<Option<Entry>, PlanError> {
        self.records.get(&section.entries, &problem.to_string())
    }

    /// All the winners of one of this file's sections.
    pub fn entries(&self, section: &Section) -> Result<Vec<(Problem, Entry)>, PlanError> {
        self.records.all(&section.entries)
    }

    /// The [predictor](DevicePlan::predictor) of one of this file's sections.
    pub fn predictor(&self, section: &Section) -> Result<Vec<u8>, PlanError> {
        self.records.bytes(&section.predictor)
    }

    /// Whether the file holds a GPU kernel, which is not read.
    pub fn has_binary(&self, key: &str) -> Result<bool, PlanError> {
        Ok(self.records.find(&self.directory.binaries, key)?.is_some())
    }

    /// A GPU kernel's code.
    pub fn binary(&self, key: &str) -> Result<Option<Deflated>, PlanError> {
        self.records.get(&self.directory.binaries, key)
    }

    /// The volumes of the problems that have winners.
    pub fn volumes(&self) -> Result<Volumes, PlanError> {
        self.records.bytes(&self.directory.volumes).map(Volumes)
    }

    /// The key and the record of each [`Change`].
    pub fn changes(&self) -> Result<Vec<(String, String)>, PlanError> {
        decode(&self.records.bytes(&self.directory.changes)?)
    }

    /// The code of one of those.
    pub fn code(&self, key: &str) -> Result<Deflated, PlanError> {
        self.records.get(&self.directory.code, key)?.ok_or(PlanError::Damaged)
    }

    /// Reads and checks all of it.
    pub fn whole(&self) -> Result<Plan, PlanError> {
        self.volumes()?;
        let device = |section: &Section| {
            let entries = self.entries(section)?.into_iter().collect();
            let (key, limits) = (section.key.clone(), section.limits.clone());
            Ok(DevicePlan { key, limits, entries, predictor: self.predictor(section)? })
        };
        let devices = self.sections().iter().map(device).collect::<Result<_, PlanError>>()?;
        let change = |(key, record): (String, String)| Ok(Change { code: self.code(&key)?, key, record });
        let changes = self.changes()?.into_iter().map(change).collect::<Result<_, PlanError>>()?;
        Ok(Plan { devices, binaries: self.records.all(&self.directory.binaries)?.into_iter().collect(), changes })
    }
}

impl From<&Plan> for PlanFile {
    fn from(plan: &Plan) -> Self {
        let (directory, bytes) = plan.indexed();
        Self { records: Reader { contents: Contents::Memory(bytes), start: 0, length: directory.length }, directory }
    }
}

/// Finding that a short call lost its race, or leads by less than serving it costs, takes longer than the call.
fn repays_look_up(problem: &Problem, entry: &Entry) -> bool {
    const SHORT_US: f64 = 2.0;
    let overhead_us = if problem.as_gemm().is_some() { Entry::DIRECT_OVERHEAD_US } else { Entry::OVERHEAD_US };
    let is_short_loss = |rival: &super::Rival| {
        rival.default_us < SHORT_US && !(rival.beaten && rival.default_us - entry.time_us >= overhead_us)
    };
    entry.rivals.is_empty() || !entry.rivals.iter().all(is_short_loss)
}

impl Plan {
    /// Reads and checks a whole plan file.
    pub fn read(path: &Path) -> Result<Self, PlanError> {
        PlanFile::open(path)?.whole()
    }

    /// Checks and decodes the contents of a plan file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, PlanError> {
        PlanFile::of(Contents::Memory(bytes.to_vec()))?.whole()
    }

    /// The contents of a plan file. Equal plans give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (directory, records) = self.indexed();
        let directory = postcard::to_stdvec(&directory).expect("every collection in a plan knows its length");
        let (hash, length) = (blake3::hash(&directory), (directory.len() as u64).to_le_bytes());
        [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), hash.as_bytes(), &length, &directory, &records].concat()
    }

    fn indexed(&self) -> (Directory, Vec<u8>) {
        let mut records = Writer::default();
        let section = |DevicePlan { key, limits, entries, predictor }: &DevicePlan| Section {
            key: key.clone(),
            vendors: entries.values().flat_map(|entry| &entry.rivals).map(|rival| rival.name.clone()).collect(),
            limits: limits.clone(),
            entries: records.add_index(entries.iter().map(|(problem, entry)| (problem.to_string(), entry))),
            predictor: records.add_bytes(predictor),
        };
        let sections = self.devices.iter().map(section).collect();
        let binaries = records.add_index(self.binaries.iter().map(|(key, code)| (key.clone(), code)));
        let entries = self.devices.iter().flat_map(|it| &it.entries);
        let mut seen = HashSet::new();
        let products = entries.clone().filter(|it| it.0.as_gemm().is_some()).map(|it| it.0.volume());
        let shared = products.filter(|&volume| !seen.insert(volume)).map(|volume| !volume);
        let winners = entries.filter(|(problem, entry)| repays_look_up(problem, entry)).map(|it| it.0.volume());
        let volumes: Vec<_> = winners.chain(shared).collect();
        let volumes = records.add_bytes(&Volumes::of(&volumes).0);
        let changes = records.add(&self.changes.iter().map(|it| (&it.key, &it.record)).collect::<Vec<_>>());
        let code = records.add_index(self.changes.iter().map(|change| (change.key.clone(), &change.code)));
        (Directory { length: records.bytes.len() as u64, sections, binaries, volumes, changes, code }, records.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan() -> Plan {
        Plan {
            devices: Vec::new(),
            binaries: [("key".to_owned(), crate::Deflated::of(&[1, 2, 3]))].into(),
            changes: vec![Change { key: "key".to_owned(), record: "{}".to_owned(), code: Deflated::of(&[4]) }],
        }
    }

    #[test]
    fn a_written_plan_reads_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.plan");
        assert!(Plan::read(&path).unwrap_err().is_missing());
        std::fs::write(&path, plan().to_bytes()).unwrap();
        assert_eq!(Plan::read(&path).unwrap(), plan());
    }

    #[test]
    fn an_open_file_reads_only_what_is_asked_for_and_outlives_its_replacement() {
        let code = |number: u8| Deflated(vec![number; 1000]);
        let large = Plan { binaries: (0..=255).map(|number| (number.to_string(), code(number))).collect(), ..plan() };
        let mut bytes = large.to_bytes();
        let within_7 = bytes.windows(1000).position(|window| window == code(7).0).unwrap();
        bytes[within_7] = 8;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.plan");
        std::fs::write(&path, bytes).unwrap();

        let file = PlanFile::open(&path).unwrap();
        std::fs::write(folder.path().join("new"), plan().to_bytes()).unwrap();
        std::fs::rename(folder.path().join("new"), &path).unwrap();
        assert!((8..=255).all(|number| file.binary(&number.to_string()).unwrap() == Some(code(number))));
        assert!(file.has_binary("7").unwrap() && !file.has_binary("256").unwrap());
        assert!(matches!((file.binary("7"), file.whole()), (Err(PlanError::Damaged), Err(PlanError::Damaged))));
    }

    #[test]
    fn every_cut_and_every_altered_byte_is_refused() {
        let bytes = plan().to_bytes();
        for position in 0..bytes.len() {
            assert!(Plan::from_bytes(&bytes[..position]).is_err());
            let mut altered = bytes.clone();
            altered[position] ^= 4;
            assert!(Plan::from_bytes(&altered).is_err());
        }
    }
}
