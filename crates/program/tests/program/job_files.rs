//! Reading job files.

use std::path::Path;

use kernsmith_core::Config;
use kernsmith_program::job::{Job, Objective};
use kernsmith_program::source::Options;

use crate::project::Project;
use crate::{has, named, read_with};

const KERNEL: &str = "[kernel]
source = 'k.cu'
function = 'k'
flags = ['-I', 'include']
grid = ['N / BLOCK']
block = ['BLOCK']
constraints = ['BLOCK * STEP <= 128']
[constants]
N = 128
[parameters]
BLOCK = [32, 64, 256]
STEP = [1, 4]
[[argument]]
name = 'x'
type = 'f32'
length = 'N'
output = true
[[argument]]
name = 'n'
type = 'u8'
value = 'N'
";
const PROGRAM: &str =
    "[program]\nbuild = ['cc', '{flags}', 'k.c', '-o', '{binary}']\nspace = 'none'\n[flags]\na = ['', '-g']";

fn project(job: &str) -> Project {
    Project::new(&[
        ("job.toml", job),
        ("k.cu", "#include <a.h>"),
        ("k.c", ""),
        ("include/a.h", " # include \"b.h\""),
        ("include/b.h", ""),
    ])
}

#[test]
fn a_mistake_names_its_line_and_key() {
    for (job, right, wrong, expected) in [
        (KERNEL, "function", "funtcion", "3: kernel.funtcion: unknown field"),
        (KERNEL, "'k.cu'", "'gone.cu'", "2: kernel.source: there is no file"),
        (KERNEL, "N / BLOCK", "N / BLOK", "5: kernel.grid: there is no parameter or constant `BLOK`"),
        (KERNEL, "block = ['BLOCK']", "", "1: kernel: missing field `block`"),
        (KERNEL, "<= 128", "> 128", "7: kernel.constraints: the default, -DBLOCK=32 -DSTEP=1, breaks this"),
        (KERNEL, "N = 128", "N = 'many'", "9: constants.N: expected an integer"),
        (KERNEL, "[1, 4]", "[]", "12: parameters.STEP: expected at least one value"),
        (KERNEL, "[1, 4]", "[1, 1]", "12: parameters.STEP: 1 is listed twice"),
        (KERNEL, "[1, 4]", "[1 4]", "12: parameters.STEP: "),
        (KERNEL, "'f32'", "'f31'", "15: argument.type: expected i8"),
        (KERNEL, "length = 'N'", "length = 'BLOCK'", "16: argument.length: `BLOCK` is a parameter"),
        (KERNEL, "output = true", "", "1: kernel: no [[argument]] has `output = true`"),
        (KERNEL, "value = 'N'", "value = '2 * N'", "21: argument.value: 256 is no u8"),
        (KERNEL, "value = 'N'", "", "18: argument: expected a `value`, a `length` or a `file`"),
        (KERNEL, "[kernel]", "timeout = -1\n[kernel]", "1: timeout: expected seconds"),
        (PROGRAM, "'{flags}', ", "", "2: program.build: expected {flags}"),
        (PROGRAM, "'k.c'", "'gone.c'", "2: program.build: it names no source file"),
        (PROGRAM, "'none'", "'icc'", "3: program.space: unknown variant"),
        (PROGRAM, "space = 'none'", "outputs = ['k.c']", "3: program.outputs: expected a file in {scratch}/"),
        (PROGRAM, "'-g'", "'\"-g'", "5: flags.a: expected flags on one line"),
    ] {
        let message = project(&job.replace(right, wrong)).load().err().unwrap().to_string();
        assert!(message.contains(&format!("job.toml, line {expected}")), "{message}");
    }
}

#[test]
fn other_spellings_mean_the_same() {
    let space = |text: &str| {
        let job = project(text).load().unwrap_or_else(|error| panic!("{text}: {error}"));
        (job.space().default_config().cloned(), job.objective())
    };
    for (usual, other) in [
        ("\n", "\r"),
        ("[kernel]\nsource", "[Kernel]\nSource"),
        ("[[argument]]\nname", "[[ARGUMENT]]\nName"),
        ("N = 128", "N = 128.0"),
        ("length = 'N'", "length = '4,096'\nfill = 'Random'"),
        ("length = 'N'", "length = 4096.0"),
        ("output = true", "output = 'T'"),
        ("output = true", "output = 1"),
        ("'f32'", "'Float32'"),
    ] {
        assert_eq!(space(&KERNEL.replace(usual, other)), space(KERNEL));
    }
    assert_eq!(space(&PROGRAM.replace("'none'", "'None'\nobjective = 'CPU_time'")).1, Objective::CpuTime);
    let twice = project(&KERNEL.replace("function", "Source = 'k.c'\nfunction")).load().err().unwrap();
    assert!(twice.to_string().contains("line 3: kernel.Source: unknown field"), "{twice}");
}

#[test]
fn constraints_and_launch_sizes_bound_the_space() {
    let job = project(&KERNEL.replace("BLOCK * STEP <= 128", "BLOCK * STEP != 256 or BLOCK == 256")).load().unwrap();
    let config = |block: i64, step: i64| Config::new("cuda").with("BLOCK", block).with("STEP", step);
    assert_eq!(job.space().default_config(), Some(&config(32, 1)));
    // The second breaks the constraint, and the third has an empty grid.
    assert_eq!([(32, 4), (64, 4), (256, 1)].map(|(a, b)| job.space().contains(&config(a, b))), [true, false, false]);

    assert_eq!(job.adapt(&config(64, 7).with("OTHER", 1)), Some(config(64, 1)));
    assert_eq!(job.adapt(&config(64, 4)), None);
    assert_eq!(job.adapt(&Config::new("opencl").with("BLOCK", 64)), None);
}

#[test]
fn only_edits_that_matter_make_results_stale() {
    let project = project(KERNEL);
    let problem = || project.load().unwrap().problem();
    let mut seen = vec![problem()];
    project.write("job.toml", format!("\u{feff}# A comment.\r\n{}", KERNEL.replace('\n', "\r\n").replace('\'', "\"")));
    assert_eq!(problem(), seen[0]);
    for (file, content) in
        [("include/b.h", "#include \"a.h\""), ("k.cu", ""), ("job.toml", &KERNEL.replace("64", "16"))]
    {
        project.write(file, content);
        assert!(!seen.contains(&problem()), "{file}");
        seen.push(problem());
    }
}

#[test]
fn every_example_loads_and_has_features_for_its_function() {
    if !has("clang") || !has("gcc") {
        return;
    }
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/jobs");
    let files = ["kernels", "flags"].into_iter().flat_map(|folder| examples.join(folder).read_dir().unwrap());
    let jobs: Vec<_> =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "toml").collect();
    assert!(jobs.len() >= 15);
    for path in jobs {
        let functions = read_with(&path, &Options::default()).unwrap();
        assert!(!named(&functions, Job::load(&path).unwrap().function().unwrap()).is_empty());
    }
}
