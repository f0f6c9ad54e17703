//! The SQLite files of Nsight Systems and nvprof. Each has its own queries, which give the same columns.

use std::path::Path;

use foldhash::HashSet;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::marker::RangeText;
use crate::text::counted;
use crate::trace::{Activity, KernelNames, Launch, Span, Timeline};
use crate::{Error, Format, Peaks, Profile, RowKind, printable};

/// A query, and the table without which it is skipped: a profiler leaves out the tables that would be empty.
type Query = (&'static str, &'static str);

/// The columns that some versions and trimmed exports lack, and without which the rest can still be read.
#[rustfmt::skip]
const OPTIONAL_COLUMNS: &[&str] = &[
    "globalPid", "correlationId", "deviceId", "streamId", "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ",
    "demangledName", "shortName", "nameId", "copyKind", "bytes", "text", "textId",
];

/// Tables of work on a device that are not read.
const UNREAD_TABLES: &[&str] = &[
    "CUPTI_ACTIVITY_KIND_MEMCPY2",
    "CUPTI_ACTIVITY_KIND_CDP_KERNEL",
    "OPENGL_WORKLOAD",
    "VULKAN_WORKLOAD",
    "DX12_WORKLOAD",
];

struct Schema {
    format: Format,
    activities: &'static [(RowKind, Query)],
    launches: &'static [Query],
    ranges: Query,
    /// The program's calls that start the profiler.
    restarts: &'static [Query],
    device: Query,
}

const NSIGHT: Schema = Schema {
    format: Format::Nsight,
    activities: &[
        (RowKind::Kernel, ("CUPTI_ACTIVITY_KIND_KERNEL", include_str!("nsight/kernels.sql"))),
        (RowKind::Kernel, ("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", include_str!("nsight/graphs.sql"))),
        (RowKind::Memcpy, ("CUPTI_ACTIVITY_KIND_MEMCPY", include_str!("nsight/copies.sql"))),
        (RowKind::Memset, ("CUPTI_ACTIVITY_KIND_MEMSET", include_str!("nsight/memsets.sql"))),
    ],
    launches: &[("CUPTI_ACTIVITY_KIND_RUNTIME", include_str!("nsight/launches.sql"))],
    ranges: ("NVTX_EVENTS", include_str!("nsight/ranges.sql")),
    restarts: &[("CUPTI_ACTIVITY_KIND_RUNTIME", include_str!("nsight/restarts.sql"))],
    device: ("TARGET_INFO_GPU", include_str!("nsight/device.sql")),
};

const NVPROF: Schema = Schema {
    format: Format::Nvprof,
    activities: &[
        (RowKind::Kernel, ("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", include_str!("nvprof/kernels.sql"))),
        (RowKind::Kernel, ("CUPTI_ACTIVITY_KIND_KERNEL", include_str!("nvprof/serial_kernels.sql"))),
        (RowKind::Memcpy, ("CUPTI_ACTIVITY_KIND_MEMCPY", include_str!("nvprof/copies.sql"))),
        (RowKind::Memset, ("CUPTI_ACTIVITY_KIND_MEMSET", include_str!("nvprof/memsets.sql"))),
    ],
    launches: &[
        ("CUPTI_ACTIVITY_KIND_RUNTIME", include_str!("nvprof/launches.sql")),
        ("CUPTI_ACTIVITY_KIND_DRIVER", include_str!("nvprof/driver_launches.sql")),
    ],
    ranges: ("CUPTI_ACTIVITY_KIND_MARKER", include_str!("nvprof/ranges.sql")),
    restarts: &[],
    device: ("CUPTI_ACTIVITY_KIND_DEVICE", include_str!("nvprof/device.sql")),
};

pub(super) fn resembles(head: &[u8]) -> bool {
    head.starts_with(b"SQLite format 3\0")
}

pub(super) fn recognise(path: &Path) -> Option<Format> {
    Database::open(path).ok().map(|database| database.schema.format)
}

struct Database {
    connection: Connection,
    tables: HashSet<String>,
    schema: &'static Schema,
}

impl Database {
    fn open(path: &Path) -> Result<Self, Error> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // SQLite refuses a truncated file outright, unless it is told to bear with a damaged one.
        connection.pragma_update(None, "writable_schema", true)?;
        let tables: HashSet<String> = connection
            .prepare(include_str!("tables.sql"))?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let schema = match (tables.contains("StringTable"), tables.contains("StringIds")) {
            (true, _) => &NVPROF,
            (_, true) => &NSIGHT,
            _ => return Err(Error::OtherKind("this SQLite file has no profiler's tables".to_owned())),
        };
        Ok(Self { connection, tables, schema })
    }

    /// Puts a view in front of a table that lacks optional columns, in which they are NULL. The file is not changed.
    fn complete(&self, table: &str) -> rusqlite::Result<()> {
        let all = self.connection.prepare(&format!("SELECT * FROM main.{table}"))?;
        let missing = OPTIONAL_COLUMNS.iter().filter(|column| all.column_index(column).is_err());
        let nulls: String = missing.map(|column| format!(", NULL AS {column}")).collect();
        let view = format!("CREATE TEMP VIEW IF NOT EXISTS {table} AS SELECT *{nulls} FROM main.{table}");
        self.connection.execute_batch(&view)
    }

    fn unread(&self, table: &str) -> Option<String> {
        let rows = self.connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, u32>(0));
        let rows = counted(rows.ok().filter(|&rows| rows > 0)?, "event");
        Some(format!("left out what kernsmith does not read: {rows} of `{table}`"))
    }

    /// Visits the rows of a query. Returns what stopped it, if the table is damaged.
    fn scan(
        &self,
        (table, sql): Query,
        mut visit: impl FnMut(&rusqlite::Row<'_>) -> Result<(), Error>,
    ) -> Result<Option<String>, Error> {
        if !self.tables.contains(table) {
            return Ok(None);
        }
        let damage = |count, error: rusqlite::Error| {
            Some(format!(
                "read {} of {table}, and dropped the rest: {}",
                counted(count, "row"),
                printable(&error.to_string())
            ))
        };
        let mut statement = match self.complete(table).and_then(|()| self.connection.prepare(sql)) {
            Ok(statement) => statement,
            // This error's own text would hold the whole query.
            Err(rusqlite::Error::SqlInputError { msg, .. }) => {
                let column = msg.strip_prefix("no such column: ").and_then(|column| column.rsplit('.').next());
                let why = column.map_or(msg.clone(), |column| format!("it has no column `{column}`"));
                return Ok(Some(format!("left out {table}: {}", printable(&why))));
            }
            Err(error) => return Ok(damage(0, error)),
        };
        let mut rows = statement.query([])?;
        let mut count = 0;
        loop {
            match rows.next() {
                Ok(Some(row)) => visit(row)?,
                Ok(None) => return Ok(None),
                Err(error) => return Ok(damage(count, error)),
            }
            count += 1;
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Profile, Error> {
    let database = Database::open(path)?;
    let schema = database.schema;
    let mut reader = Reader::default();
    let mut warnings = Vec::new();
    for &(kind, query) in schema.activities {
        warnings.extend(database.scan(query, |row| {
            reader.add_activity(kind, row);
            Ok(())
        })?);
    }
    let has_kernels = reader.timeline.activities.iter().any(|activity| activity.kind == RowKind::Kernel);
    if let Some(damage) = warnings.first().filter(|_| !has_kernels) {
        return Err(Error::Damaged(format!("no kernel of the database could be read: {damage}")));
    }
    for &query in schema.launches {
        warnings.extend(database.scan(query, |row| {
            reader.add_launch(row);
            Ok(())
        })?);
    }
    warnings.extend(database.scan(schema.ranges, |row| reader.add_range(row))?);
    for &query in schema.restarts {
        // Damage to this table has been told with the launches.
        database.scan(query, |row| {
            reader.timeline.restarts.extend(row.get::<_, i64>(0).ok());
            Ok(())
        })?;
    }
    warnings.extend(UNREAD_TABLES.iter().filter_map(|table| database.unread(table)));
    if reader.dropped > 0 {
        warnings
            .push(format!("dropped {} without a possible time, duration or thread", counted(reader.dropped, "event")));
    }

    let mut profile = reader.timeline.into_profile(schema.format)?;
    let used = profile.rows.iter().find_map(|row| row.device).unwrap_or(0);
    let (table, sql) = schema.device;
    if database.tables.contains(table) {
        profile.device = database.connection.query_row(sql, [used], |row| row.get(0)).ok();
    }
    profile.peaks = profile.device.as_deref().and_then(Peaks::named);
    warnings.append(&mut profile.warnings);
    Ok(Profile { warnings, ..profile })
}

#[derive(Default)]
struct Reader {
    timeline: Timeline,
    kernel_names: KernelNames,
    dropped: u64,
}

/// A row's start and end, if they can be true.
fn interval(row: &rusqlite::Row<'_>) -> Option<(i64, i64)> {
    let (start, end): (i64, i64) = (row.get(0).ok()?, row.get(1).ok()?);
    Timeline::is_possible(end.checked_sub(start)?).then_some((start, end))
}

fn text<'a>(row: &'a rusqlite::Row<'_>, column: usize) -> Option<std::borrow::Cow<'a, str>> {
    row.get_ref(column).ok()?.as_bytes().ok().map(String::from_utf8_lossy)
}

impl Reader {
    fn add_activity(&mut self, kind: RowKind, row: &rusqlite::Row<'_>) {
        let Some((start, end)) = interval(row) else { return self.dropped += 1 };
        let name = text(row, 6).unwrap_or_else(|| row.get(6).map_or("", copy_name).into());
        let triple = |first: usize| Some([row.get(first).ok()?, row.get(first + 1).ok()?, row.get(first + 2).ok()?]);
        self.timeline.activities.push(Activity {
            kind,
            name: self.kernel_names.get(&name),
            start,
            time: end.abs_diff(start),
            process: row.get(2).ok(),
            track: 0,
            correlation: row.get(3).ok(),
            external_id: None,
            device: row.get(4).ok(),
            stream: row.get(5).ok(),
            grid: triple(8),
            block: triple(11),
            bytes: row.get::<_, i64>(7).ok().and_then(|bytes| bytes.try_into().ok()),
            order: 0,
        });
    }

    fn add_launch(&mut self, row: &rusqlite::Row<'_>) {
        let (Ok(start), Ok(process), Ok(thread), Ok(id)) = (row.get(0), row.get(1), row.get(2), row.get(3)) else {
            return self.dropped += 1;
        };
        let thread = self.timeline.thread((process, thread));
        self.timeline.launches.push(Launch {
            correlation: (process, id),
            start,
            thread,
            replays_graph: false,
            order: 0,
        });
    }

    fn add_range(&mut self, row: &rusqlite::Row<'_>) -> Result<(), Error> {
        let thread = match row.get_ref(3)? {
            ValueRef::Integer(thread) => Some(thread),
            // nvprof's object id: four bytes of process, then the thread, of which launches have the low four.
            ValueRef::Blob(&[_, _, _, _, a, b, c, d, ..]) => Some(u32::from_le_bytes([a, b, c, d]).into()),
            _ => None,
        };
        let Some(text) = text(row, 4) else { return Ok(()) };
        let Some(((start, end), thread)) = interval(row).zip(row.get(2).ok().zip(thread)) else {
            self.dropped += 1;
            return Ok(());
        };
        let text = RangeText::split(&text);
        let signature = self.timeline.signature(&text.key(), || text.signature())?;
        let (thread, order) = (self.timeline.thread(thread), self.timeline.spans.len() as u32);
        self.timeline.spans.push(Span { start, end, thread, signature, seq: text.seq, external_id: None, order });
        Ok(())
    }
}

/// CUPTI's kinds of copy, in which an array is on the device.
fn copy_name(kind: i64) -> &'static str {
    match kind {
        1 | 3 => "Memcpy HtoD",
        2 | 4 => "Memcpy DtoH",
        5..=8 => "Memcpy DtoD",
        9 => "Memcpy HtoH",
        10 => "Memcpy PtoP",
        _ => "Memcpy",
    }
}
