//! A plan as OpenCL source: its kernels, and a function of C that launches them.

use kernsmith_core::Problem;
use kernsmith_core::device::OpenClSpec;

use super::{Parts, real};
use crate::runtime::opencl::compiler::OPTIONS;
use crate::runtime::opencl::rotation_bytes;
use crate::runtime::{Arg, Launch, Plan};

/// The names of a kernel's leading parameters, up to any that a macro declares.
fn parameter_names<'a>(source: &'a str, kernel: &str) -> impl Iterator<Item = &'a str> {
    let after = source.split_once(&format!(") void {kernel}(")).map_or("", |(_, after)| after);
    let parameters = after.split(')').next().unwrap_or_default().split(',');
    let names = parameters.filter_map(|parameter| parameter.rsplit([' ', '*']).next());
    names.take_while(|name| name.starts_with(char::is_lowercase))
}

/// A launch's arguments as a type and a value of C each, with a comment that names it if it is a number.
fn arguments(problem: &Problem, source: &str, launch: &Launch) -> Option<Vec<(&'static str, String, String)>> {
    let (operands, scalars, mut values) = (problem.operands(), problem.scalars().names, Vec::new());
    for arg in &launch.args {
        match *arg {
            Arg::Operand(index) => {
                let name = &operands[index].name;
                values.extend([("cl_mem", format!("{name}_data")), ("cl_ulong", format!("{name}_offset"))]);
            }
            Arg::Scratch { start_bytes, element_bytes } => {
                let first = start_bytes / element_bytes;
                values.extend([("cl_mem", "plan->scratch".to_owned()), ("cl_ulong", first.to_string())]);
            }
            Arg::Scalar(index, _) => values.push((real(problem), format!("{}_value", scalars[index]))),
            Arg::Real(value, _) => values.push((real(problem), format!("{value:?}"))),
            // A step backwards is a negative number.
            Arg::Uint(value) => values.push(("cl_uint", (value as i32).to_string())),
            Arg::Ulong(value) => values.push(("cl_ulong", (value as i64).to_string())),
            Arg::Pointer(_) | Arg::UnlessZero { .. } | Arg::Preset(..) | Arg::Struct(..) | Arg::TensorMap(_) => {
                return None;
            }
        }
    }
    let names = parameter_names(source, launch.kernel).chain(std::iter::repeat(""));
    let described = values.into_iter().zip(names).map(|((kind, value), name)| {
        let comment =
            if value.parse::<i64>().is_ok() && !name.is_empty() { format!(" // {name}") } else { String::new() };
        (kind, value, comment)
    });
    Some(described.collect())
}

/// The files of a plan, if it has one source and only what OpenCL can launch.
pub(super) fn parts(problem: &Problem, plan: &Plan, spec: &OpenClSpec) -> Option<Parts> {
    let [source] = &plan.sources[..] else { return None };
    let source = source.text();
    let names: Vec<_> = plan.launches.iter().map(|launch| format!("\"{}\"", launch.kernel)).collect();
    let mut text = format!(
        "#pragma once\n\n#define KERNSMITH_KERNEL_COUNT {}\n#define KERNSMITH_KERNEL_NAMES {}\n\
         #define KERNSMITH_SCRATCH_BYTES {}\n#define KERNSMITH_OPTIONS \"{}\"\n\n{}\n",
        names.len(),
        names.join(", "),
        plan.scratch_bytes,
        OPTIONS,
        include_str!("files/opencl_launch.h"),
    );

    let (operands, scalars) = (problem.operands(), problem.scalars().names);
    let mut parameters = vec!["const struct kernsmith_plan *plan, cl_command_queue queue".to_owned()];
    parameters.extend(operands.iter().map(|operand| format!("cl_mem {0}_data, cl_ulong {0}_offset", operand.name)));
    parameters.extend(scalars.iter().map(|name| format!("{} {name}_value", real(problem))));
    text +=
        &format!("// Queues one call. Offsets count elements, and must be multiples of {} bytes.\n", problem.align());
    text += &format!("static inline cl_int kernsmith_launch({}) {{\n", parameters.join(&format!(",\n{:38}", "")));
    text += "    cl_int status = CL_SUCCESS;\n";
    for (index, launch) in plan.launches.iter().enumerate() {
        let arguments = arguments(problem, &source, launch)?;
        text += &format!("    if (status == CL_SUCCESS) {{\n        // {}\n", launch.kernel);
        text += "        const struct kernsmith_argument arguments[] = {\n";
        for (kind, value, comment) in &arguments {
            text += &format!("            KERNSMITH_ARGUMENT({kind}, {value}),{comment}\n");
        }
        text += &format!(
            "        }};\n        status = kernsmith_enqueue(queue, plan->kernels[{index}], {}, {}, arguments, \
             {});\n    }}\n",
            launch.grid.groups[0],
            launch.grid.threads[0],
            arguments.len(),
        );
    }
    text += "    return status;\n}\n";

    let buffers = (0..operands.len()).map(|index| format!(", buffers[{index}], 0"));
    let values = (0..scalars.len()).map(|index| format!(", ({})scalars[{index}]", real(problem)));
    Some(Parts {
        files: [("kernel.cl", source), ("launch.h", text), ("main.c", include_str!("files/main.c").to_owned())],
        launch: format!("kernsmith_launch(&plan, queue{})", buffers.chain(values).collect::<String>()),
        build: "cc -O2 main.c -o check -lOpenCL -lm".to_owned(),
        rotation_bytes: rotation_bytes(spec),
    })
}
