//! A plan as source for nvcc: its kernels, then a function that launches them as the tuner does.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{DType, Element, Problem};

use super::{Parts, real};
use crate::runtime::cuda::{TensorMap, architecture, rotation_bytes};
use crate::runtime::{Address, Arg, Grid, Launch, Plan};

pub(super) fn parts(problem: &Problem, plan: &Plan, spec: &CudaSpec) -> Parts {
    let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
    for (index, operand) in problem.operands().iter().enumerate() {
        let element = match operand.element {
            Element::Float(DType::F32) => "float",
            Element::Float(DType::F64) => "double",
            Element::I32 => "int",
            Element::U64 => "unsigned long long",
            _ => "void",
        };
        parameters.push(format!("{}{element}* {}_data", if operand.is_written { "" } else { "const " }, operand.name));
        arguments.push(format!("({element}*)buffers[{index}]"));
    }
    for (index, name) in problem.scalars().names.iter().enumerate() {
        parameters.push(format!("{} {name}_value", real(problem)));
        arguments.push(format!("scalars[{index}]"));
    }
    let signature = format!(
        "cudaError_t kernsmith_launch({},\n{:29}void* scratch, cudaStream_t stream)",
        parameters.join(", "),
        ""
    );
    let header = format!(
        "#pragma once\n\n#include <cuda_runtime.h>\n\n#define KERNSMITH_SCRATCH_BYTES {}ull\n\n\
         // Queues one call, which can be captured in a graph. The operands are aligned to {} bytes. `scratch` is\n\
         // KERNSMITH_SCRATCH_BYTES of any content, aligned to 256, that nothing else uses until the call has run.\n\
         {signature};\n",
        plan.scratch_bytes,
        problem.align(),
    );
    let operands = problem.operands().into_iter().map(|operand| operand.name).collect();
    let mut function = Function { operands, scalars: problem.scalars().names, statements: Vec::new(), has_maps: false };
    plan.launches.iter().for_each(|launch| function.launch(launch, plan.sources[launch.source].shared_bytes, spec));
    let indented = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("    {line}\n") };
    let body: String = function.statements.join("\n").lines().map(indented).collect();
    let kernel = format!(
        "#include <cuda.h>\n#include <string.h>\n\n#include \"launch.h\"\n\n\
         namespace kernsmith {{\n\n{}\n}} // namespace kernsmith\n\n\
         // ---- Launching ----\n\n{}\n\
         {}{signature} {{\n    using namespace kernsmith;\n{body}    return cudaSuccess;\n}}\n",
        kernels(plan),
        include_str!("files/cuda_launch.cuh"),
        if function.has_maps { include_str!("files/cuda_tensor_map.cuh").to_owned() + "\n" } else { String::new() },
    );
    let target = architecture(spec.capability);
    Parts {
        files: [("kernel.cu", kernel), ("launch.h", header), ("main.cu", include_str!("files/main.cu").to_owned())],
        launch: format!("kernsmith_launch({}, scratch, stream)", arguments.join(", ")),
        build: format!(
            "nvcc -O2 -std=c++17 -gencode arch=compute_{target},code=sm_{target} kernel.cu main.cu -o check"
        ),
        rotation_bytes: rotation_bytes(spec),
    }
}

/// All sources as one. The helpers need only what the main kernel's source has defined, and their own files.
fn kernels(plan: &Plan) -> String {
    let mut whole = plan.sources[0].clone();
    for file in plan.sources.iter().flat_map(|source| &source.files) {
        if !whole.files.contains(file) {
            whole.files.push(file);
        }
    }
    whole.text()
}

/// The body of the launch function.
struct Function {
    operands: Vec<String>,
    scalars: Vec<String>,
    statements: Vec<String>,
    has_maps: bool,
}

impl Function {
    fn launch(&mut self, Launch { kernel, grid, args, .. }: &Launch, shared_bytes: usize, spec: &CudaSpec) {
        self.statements.push(String::new());
        let values: Vec<_> =
            args.iter().zip(0..).map(|(arg, index)| self.value(arg, &format!("{kernel}_{index}"))).collect();
        let values = values.chunks(3).map(|line| line.join(", ")).collect::<Vec<_>>().join(&format!(",\n{:32}", ""));
        let Grid { groups, threads, cluster, overlaps } = *grid;
        let [groups, threads] = [groups, threads].map(|sizes| format!("dim3({})", list(&sizes)));
        self.statements.push(format!(
            "KERNSMITH_TRY(kernsmith_enqueue(kernsmith::{kernel}, {groups}, {threads}, /* cluster */ {cluster},\n\
             {0:32}/* shared bytes */ {shared_bytes}, /* overlaps */ {1}, stream,\n{0:32}{values}));",
            "",
            overlaps && spec.capability >= 90,
        ));
    }

    /// An argument as an expression. One that needs statements of its own becomes a variable of this name.
    fn value(&mut self, arg: &Arg, name: &str) -> String {
        match *arg {
            Arg::Operand(index) => self.pointer(Address::Operand(index)) + ", 0",
            Arg::Scratch { start_bytes, .. } => self.pointer(Address::Scratch(start_bytes)) + ", 0",
            Arg::Pointer(address) => self.pointer(address),
            Arg::Scalar(index, _) => format!("{}_value", self.scalars[index]),
            Arg::Real(value, _) => format!("{value:?}"),
            Arg::Uint(value) => format!("{value}u"),
            Arg::Ulong(value) => format!("{value}ull"),
            Arg::UnlessZero { scalar, count } => format!("{}_value == 0 ? 0 : {count}", self.scalars[scalar]),
            Arg::Preset(_, ref constant) => self.value(constant, name),
            Arg::Struct(kind, ref fields) => {
                let line = |(field, arg): &(&str, Arg)| {
                    format!("    {:48} // {field}\n", self.value(arg, &format!("{name}_{field}")) + ",")
                };
                let lines: String = fields.iter().map(line).collect();
                self.statements.push(format!("const {kind} {name} = {{\n{lines}}};"));
                name.to_owned()
            }
            Arg::TensorMap(ref map) => {
                self.has_maps = true;
                self.statements.push(format!("TensorMap {name} = {{}};"));
                if let Some(map @ TensorMap { address, sizes, steps, box_sizes, .. }) = map {
                    let arrays = format!("{{{}}}, {{{}}}, {{{}}}", list(sizes), list(steps), list(box_sizes));
                    let (address, data_type, swizzle) = (self.pointer(*address), map.data_type(), map.swizzle());
                    let describe = format!("kernsmith_describe(&{name}, {address}, {data_type}, {arrays}, {swizzle})");
                    self.statements.push(format!("KERNSMITH_TRY({describe});"));
                }
                name.to_owned()
            }
        }
    }

    fn pointer(&self, address: Address) -> String {
        let value = match address {
            Address::Null => "nullptr".to_owned(),
            Address::Operand(index) => format!("{}_data", self.operands[index]),
            Address::Scratch(0) => "scratch".to_owned(),
            Address::Scratch(bytes) => format!("(char*)scratch + {bytes}"),
        };
        format!("kernsmith_pointer{{{value}}}")
    }
}

fn list(values: &[impl ToString]) -> String {
    values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
