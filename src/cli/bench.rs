//! `kernsmith bench`.

use std::collections::HashMap;
use std::path::PathBuf;

use kernsmith_engine::tuning;
use kernsmith_engine::tuning::gate::{Gate, Regression};

use super::inputs::InputArgs;
use super::{Error, Globals, Status, output, progress, results};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// The output of an earlier `bench --json`; the exit status is 3 if any kernel has become slower
    #[arg(long, value_name = "OLD.json")]
    baseline: Option<PathBuf>,
    /// How much slower than the baseline a kernel may be, beyond the noise
    #[arg(long, value_name = "PERCENT", default_value = "5%", requires = "baseline", value_parser = parse_percent)]
    max_regression: f64,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let inputs = args.inputs.read()?;
    let target = args.inputs.target(globals);
    let gate = args.baseline.as_deref().map(|path| Gate::read(path, args.max_regression)).transpose()?;
    if let Some(gate) = gate.as_ref().filter(|_| inputs.jobs.is_empty() && !inputs.rows.is_empty()) {
        gate.check_problems(&inputs.rows)?;
    }
    let mut results = progress::watch(|observer| tuning::job::bench(&inputs, &target, observer))?;
    let Some(gate) = gate else {
        results::print(&results, &inputs, (), globals)?;
        return Ok(results::status(&results, &inputs));
    };

    progress::watch(|observer| gate.time_suspects_again(&mut results, &inputs, &target, observer))?;
    let (rows, regressions): (Vec<_>, Vec<_>) =
        results.results.iter().filter_map(|row| Some((row, gate.regression(row)?))).unzip();
    let printed = results::print(&results, &inputs, HashMap::from([("regressions", &regressions)]), globals);
    for (row, &Regression { ref problem, baseline_us, time_us }) in rows.into_iter().zip(&regressions) {
        let (percent, [new, old]) =
            (100.0 * (time_us / baseline_us - 1.0), [time_us, baseline_us].map(|it| output::cost(&row.problem, it)));
        output::say(format!("regression: {problem} takes {new}, {percent:.0}% over the baseline's {old}"));
    }
    // The verdict of a gate must not depend on whether its table was read to the end.
    if !regressions.is_empty() && !results.interrupted {
        return Ok(Status::Regression);
    }
    progress::listen(|observer| gate.check_results(&results.results, observer))?;
    printed?;
    Ok(results::status(&results, &inputs))
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| *percent >= 0.0)
        .map(|percent| percent / 100.0)
        .ok_or("expected a percentage with its sign, such as 5%")
}
