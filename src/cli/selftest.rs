//! `kernsmith selftest`: the conformance suite, on a machine that needs no cargo.

use std::num::NonZero;
use std::time::Duration;

use kernsmith_core::conformance::Suite;
use kernsmith_core::problem::fused;
use kernsmith_core::{Config, DType, Value};
use kernsmith_engine::selftest::{self, Selection};
use kernsmith_engine::tuning::backends;

use super::inputs::{parse_fix, parse_time};
use super::output::{self, counted};
use super::{Error, Globals, Status, progress};

#[derive(clap::Args)]
pub struct Args {
    /// The first case. A failure names its seed, which runs alone with --cases 1
    #[arg(long, default_value_t = 0, value_name = "S")]
    seed: u64,
    /// How many random problems of each group of operations
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    cases: u32,
    /// The largest m and n; k goes to four times this
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_size: u16,
    /// The input types to draw from [default: all that the device has]
    #[arg(long, value_delimiter = ',', value_parser = parse_dtype)]
    dtype: Vec<DType>,
    /// Tests only this group of operations [default: all but formulas]
    #[arg(long, value_name = "GROUP", value_parser = clap::builder::PossibleValuesParser::new(Suite::groups()))]
    op: Option<String>,
    /// Tests BLAS 1, BLAS 2 and expressions, as --op formulas does
    #[arg(long, conflicts_with = "op")]
    formulas: bool,
    /// Tests only this kernel family, on the cases that it can compute
    #[arg(long, value_name = "FAMILY")]
    kernel: Option<String>,
    /// Pins a parameter of the kernels; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = parse_fix)]
    fix: Vec<(String, Value)>,
    /// The threads that CPU kernels may use [default: all]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// The time after which a case counts as hung
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = parse_time)]
    deadline: Duration,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let device = backends::device(globals.one_device()?, args.threads.map(NonZero::get))?;
    let suite =
        Suite { seed: args.seed, cases: args.cases as usize, dtypes: args.dtype, max_size: args.max_size.into() };
    let family = args.kernel.as_deref().map(|name| (Config::FAMILY_KEY.to_owned(), name.into()));
    let fixes = family.into_iter().chain(args.fix).collect();
    let named = args.op.as_deref().or(args.formulas.then_some(fused::GROUP));
    let is_wanted = |group: &&str| named.map_or(*group != fused::GROUP, |named| *group == named);
    let groups = Suite::groups().into_iter().filter(is_wanted).collect();
    let (cases, left_out) = Selection { suite, groups, fixes }.cases_for(&device)?;
    let (model, count) = (output::model(&device.model, device.threads), counted(cases.len(), "case"));
    let others = if left_out == 0 { String::new() } else { format!(", and {left_out} more that no kernel computes") };
    output::say(format!("{} ({model}): {count}{others}", device.id));

    let findings =
        progress::listen(|observer| selftest::run(device, &cases, args.deadline, &globals.target(), observer))?;
    let status = match findings.report.violations[..] {
        _ if progress::is_interrupted() => Status::Interrupted,
        [] => Status::Done,
        _ => Status::Failed,
    };

    if globals.json {
        output::print_json(&findings)?;
    } else {
        let rows = findings.report.passed.iter().map(|(family, count)| vec![family.clone(), count.to_string()]);
        output::print_table(&["kernel", ">configurations passed"], rows)?;
        output::print_line(format!(
            "\n{}, {}",
            counted(findings.cases, "case"),
            counted(findings.report.violations.len(), "violation")
        ))?;
    }
    Ok(status)
}

fn parse_dtype(text: &str) -> Result<DType, String> {
    text.parse().map_err(|expected| format!("expected {expected}"))
}
