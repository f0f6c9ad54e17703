//! An OpenCL configuration as source: its kernels, and a function of C that launches them.

use kernsmith_core::device::OpenClSpec;
use kernsmith_core::{Config, Problem};

use super::compiler::OPTIONS;
use super::queue::rotation_bytes;
use crate::export::{Parts, fixed_file, real, scalar_names};
use crate::portable::{Arg, Call, Launch};

/// A launch's arguments as a type and a value of C each, with a comment that names it if it is a number.
fn arguments(problem: &Problem, call: &Call, launch: &Launch) -> Vec<(&'static str, String, String)> {
    let (operands, scalars) = (problem.operands(), scalar_names(problem));
    let values = launch.args.iter().flat_map(|arg| match *arg {
        Arg::Operand(index) => {
            let name = &operands[index].name;
            vec![("cl_mem", format!("{name}_data")), ("cl_ulong", format!("{name}_offset"))]
        }
        Arg::Scratch { start_bytes, element_bytes } => {
            vec![("cl_mem", "plan->scratch".to_owned()), ("cl_ulong", (start_bytes / element_bytes).to_string())]
        }
        Arg::Scalar(index) => vec![(real(problem), format!("{}_value", scalars[index]))],
        // A step backwards is a negative number.
        Arg::Uint(value) => vec![("cl_uint", (value as i32).to_string())],
        Arg::Ulong(value) => vec![("cl_ulong", (value as i64).to_string())],
    });
    let names = call.parameter_names(launch.kernel).into_iter().chain(std::iter::repeat(""));
    let described = values.zip(names).map(|((kind, value), name)| {
        let comment =
            if value.parse::<i64>().is_ok() && !name.is_empty() { format!(" // {name}") } else { String::new() };
        (kind, value, comment)
    });
    described.collect()
}

/// The files of a configuration, if it is legal.
pub(crate) fn parts(problem: &Problem, config: &Config, spec: &OpenClSpec) -> Option<Parts> {
    let call = &super::call(problem, spec, config)?;
    let names: Vec<_> = call.launches.iter().map(|launch| format!("\"{}\"", launch.kernel)).collect();
    let mut text = format!(
        "#pragma once\n\n#define KERNSMITH_KERNEL_COUNT {}\n#define KERNSMITH_KERNEL_NAMES {}\n\
         #define KERNSMITH_SCRATCH_BYTES {}\n#define KERNSMITH_OPTIONS \"{}\"\n\n{}\n",
        names.len(),
        names.join(", "),
        call.scratch_bytes,
        OPTIONS,
        fixed_file!("opencl_launch.h"),
    );

    let (operands, scalars) = (problem.operands(), scalar_names(problem));
    let mut parameters = vec!["const struct kernsmith_plan *plan, cl_command_queue queue".to_owned()];
    parameters.extend(operands.iter().map(|operand| format!("cl_mem {0}_data, cl_ulong {0}_offset", operand.name)));
    parameters.extend(scalars.iter().map(|name| format!("{} {name}_value", real(problem))));
    text +=
        &format!("// Queues one call. Offsets count elements, and must be multiples of {} bytes.\n", problem.align());
    text += &format!("static inline cl_int kernsmith_launch({}) {{\n", parameters.join(&format!(",\n{:38}", "")));
    text += "    cl_int status = CL_SUCCESS;\n";
    for (index, launch) in call.launches.iter().enumerate() {
        let arguments = arguments(problem, call, launch);
        text += &format!("    if (status == CL_SUCCESS) {{\n        // {}\n", launch.kernel);
        text += "        const struct kernsmith_argument arguments[] = {\n";
        for (kind, value, comment) in &arguments {
            text += &format!("            KERNSMITH_ARGUMENT({kind}, {value}),{comment}\n");
        }
        text += &format!(
            "        }};\n        status = kernsmith_enqueue(queue, plan->kernels[{index}], {}, {}, arguments, \
             {});\n    }}\n",
            launch.grid.groups,
            launch.grid.threads,
            arguments.len(),
        );
    }
    text += "    return status;\n}\n";

    let buffers = (0..operands.len()).map(|index| format!(", buffers[{index}], 0"));
    let values = (0..scalars.len()).map(|index| format!(", ({})scalars[{index}]", real(problem)));
    Some(Parts {
        files: [("kernel.cl", call.source.clone()), ("launch.h", text), ("main.c", fixed_file!("main.c").to_owned())],
        launch: format!("kernsmith_launch(&plan, queue{})", buffers.chain(values).collect::<String>()),
        build: "cc -O2 main.c -o check -lOpenCL -lm".to_owned(),
        rotation_bytes: rotation_bytes(spec),
    })
}
