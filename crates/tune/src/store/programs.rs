//! Users' programs and their functions' features, which are opaque text here.

use kernsmith_core::Problem;
use rusqlite::{Connection, Row};

use super::{Store, StoreError, execute, query_all};

/// A program under its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredProgram {
    /// Its name.
    pub name: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// The job as it was last tuned, whose winner is the program's best configuration.
    pub problem: Option<Problem>,
    /// Its functions.
    pub functions: Vec<StoredFunction>,
}

/// One function's features, as one extractor counted them.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredFunction {
    /// The function's name.
    pub name: String,
    /// The extractor's name.
    pub extractor: String,
    /// The features.
    pub features: String,
}

impl Store {
    /// Merges a program into the one of its name. Functions, tags and a problem that it does not mention are kept.
    pub fn save_program(&self, program: &StoredProgram) -> Result<(), StoreError> {
        let name = &program.name;
        self.write(|db| {
            execute(db, "save_program", (name, program.problem.as_ref().map(Problem::to_string)))?;
            for tag in &program.tags {
                execute(db, "add_program_tag", (name, tag))?;
            }
            for function in &program.functions {
                execute(db, "save_program_function", (name, &function.name, &function.extractor, &function.features))?;
            }
            Ok(())
        })
    }

    /// The programs whose names equal or match a pattern with `*` and `?`, by name.
    pub fn programs(&self, pattern: &str) -> Result<Vec<StoredProgram>, StoreError> {
        self.read(|db| query_all(db, "programs", [pattern], |row| program_in(db, row)))
    }

    /// Forgets a program's features and tags. Its measurements stay.
    pub fn remove_program(&self, name: &str) -> Result<(), StoreError> {
        self.write(|db| execute(db, "remove_program", [name]).map(drop))
    }
}

fn program_in(db: &Connection, row: &Row<'_>) -> rusqlite::Result<StoredProgram> {
    let name: String = row.get(0)?;
    let function =
        |row: &Row<'_>| Ok(StoredFunction { name: row.get(0)?, extractor: row.get(1)?, features: row.get(2)? });
    Ok(StoredProgram {
        problem: row.get::<_, Option<String>>(1)?.and_then(|text| text.parse().ok()),
        tags: query_all(db, "program_tags", [&name], |row| row.get(0))?,
        functions: query_all(db, "program_functions", [&name], function)?,
        name,
    })
}
