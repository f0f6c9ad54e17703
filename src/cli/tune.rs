//! `kernsmith tune`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use kernsmith_engine::report::of_run;
use kernsmith_engine::slurm::{self, Cluster};
use kernsmith_engine::tuning::{self, Effort};
use kernsmith_tune::learn::Levels;

use super::inputs::{InputArgs, parse_time};
use super::{Error, Globals, Status, level, output, progress, report, results};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub inputs: InputArgs,
    /// The time for everything, such as 90s or 10m. Finished searches go on only if it gives them more [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub budget: Option<Duration>,
    /// Tunes the device for any shape, with no input: simple, intermediate, full, or as blas1=simple,blas3=full
    #[arg(long, conflicts_with_all = ["inputs", "fix"])]
    pub level: Option<Levels>,
    /// Searches afresh, whatever is stored
    #[arg(long)]
    pub retune: bool,
    /// Tries this many configurations of each problem, as far as the budget goes
    #[arg(long, value_name = "N")]
    pub evaluations: Option<NonZero<usize>>,
    /// Lets kernels compete whose bits differ from run to run
    #[arg(long)]
    pub allow_unrepeatable: bool,
    /// Starts a job's search without the winners of similar programs
    #[arg(long)]
    pub no_warm_start: bool,
    /// Seeds the search
    #[arg(long, default_value_t = 0, value_name = "S")]
    pub seed: u64,
    /// Also writes the inputs and the results as one offline page
    #[arg(long, value_name = "FILE", conflicts_with = "level")]
    pub report: Option<PathBuf>,
    /// Splits the problems among N tasks of a Slurm job array, each with the whole budget, and merges their results
    #[arg(long, value_name = "N", conflicts_with = "shard")]
    pub slurm: Option<NonZero<usize>>,
    /// Options for sbatch, such as --gres=gpu:1
    #[arg(last = true, value_name = "SBATCH OPTION", requires = "slurm")]
    pub sbatch: Vec<OsString>,
}

impl Args {
    pub fn effort(&self) -> Effort {
        Effort {
            budget: self.budget,
            retune: self.retune,
            max_evaluations: self.evaluations.map(NonZero::get),
            allow_unrepeatable: self.allow_unrepeatable,
            cold_start: self.no_warm_start,
            seed: self.seed,
        }
    }
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let (target, effort) = (args.inputs.target(globals), args.effort());
    let cluster =
        args.slurm.map(|tasks| Cluster { tasks: tasks.get(), options: &args.sbatch, target: &target, effort: &effort });
    match (args.level, &cluster) {
        (Some(levels), Some(cluster)) => return level_on_cluster(levels, cluster, globals),
        (Some(levels), None) => return level::run(levels, args.inputs.shard, &target, &effort, globals),
        (None, _) => {}
    }
    let page = report::claim(args.report.as_deref())?;
    let inputs = args.inputs.read()?;
    let results = match &cluster {
        Some(_) if !inputs.jobs.is_empty() => {
            return Err(Error::bad_input("--slurm takes no job files; submit each by itself"));
        }
        Some(cluster) => progress::listen(|observer| slurm::tune(&inputs.rows, cluster, observer))?,
        None => progress::watch(|observer| tuning::job::tune(&inputs, &target, &effort, observer))?,
    };
    // Neither a closed pipe nor a page that cannot be written may cost the other output.
    let printed = results::print(&results, &inputs, (), globals);
    if let Some(page) = &page {
        report::write(
            page,
            &of_run(&args.inputs.inputs, &args.inputs.dims.dim, &inputs.rows, &results),
            &results,
            globals,
        )?;
    }
    printed?;
    if results.interrupted {
        output::say("Interrupted. Every measurement is stored, and the same command resumes.");
    } else if !results.results.is_empty() && results.results.iter().all(|row| row.reused) {
        output::say("These results were already stored. --retune searches afresh, and a larger --budget searches on.");
    }
    Ok(results::status(&results, &inputs))
}

fn level_on_cluster(levels: Levels, cluster: &Cluster, globals: &Globals) -> Result<Status, Error> {
    let Some(report) = progress::listen(|observer| slurm::tune_level(levels, cluster, globals.json, observer))? else {
        return Ok(if progress::is_interrupted() { Status::Interrupted } else { Status::Failed });
    };
    io::stdout().write_all(&report.output)?;
    if report.has_failures {
        return Err(Error::failed("nothing worked on some problems; `store list --all` has the logs"));
    }
    Ok(Status::Done)
}
