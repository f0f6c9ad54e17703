//! What the name of a GPU kernel tells: its job, whether it uses tensor cores, and sometimes its types and transposes.

use std::fmt;
use std::rc::Rc;

use foldhash::HashMap;
use kernsmith_core::Trans;
use kernsmith_core::problem::conv::Pass;

use crate::{Element, Family, Text};

const MAX_DEMANGLED_BYTES: usize = 64 << 10;

/// Fragments of names, in lower case. Kernels that serve a product without being one are looked for first.
#[rustfmt::skip]
const HELPERS: &[&str] = &[
    "splitk_reduce", "splitkreduce", "reducesplitk", "reduce_wgrad", "postgsu", "nchwtonhwc", "nhwctonchw", "transpose",
    "padding", "offsetskernel", "scalepackedtensor", "tensortransform", "converttensor", "workspace",
    "winograd_nonfused", "generatewinogradtiles", "im2col", "col2im", "fft", "flip_filter", "dot_do_o", "convert_dq",
    "reduce_head", "_combine_", "preprocess", "postprocess", "philox", "epilogue::globalkernel", "scal_kernel",
    "subtensorop", "prepare_grouped",
];
const STREAMING: &[&str] =
    &["elementwise", "pointwiseapply", "reduce_kernel", "reduce_1block", "op_generic_tensor", "bias_diff"];
const COLLECTIVES: &[&str] = &["nccl", "rccl", "cross_device_reduce"];
const ATTENTION: &[&str] =
    &["flash_fwd", "flash_bwd", "flashattn", "sdpa", "fmha", "attn_fwd", "attention", "bwd_kernel_d"];
#[rustfmt::skip]
const CONVOLUTIONS: &[&str] = &[
    "fprop", "dgrad", "wgrad", "convol", "conv1d", "conv2d", "conv3d", "conv1x1", "conv_", "scudnn", "hcudnn", "dcudnn",
    "8cudnn", "4cudnn", "6cudnn", "igemm_", "sp3asm", "direct_group",
];
const PRODUCTS: &[&str] = &["gemm", "gemv", "nvjet", "cijk_", "matmul", "dot_kernel", "triton_tem", "triton_mm"];
#[rustfmt::skip]
const WITHOUT_TENSOR_CORES: &[&str] = &[
    "ffma", "simt", "sgemm", "dgemm", "cgemm", "zgemm", "hgemm", "gemv", "gemmk1", "gemmsn", "scudnn", "hcudnn",
    "dcudnn", "dgrad_engine", "wgrad_alg", "conv_depthwise", "naive_conv", "dot_kernel", "sp3asm",
];
#[rustfmt::skip]
const WITH_TENSOR_CORES: &[&str] = &[
    "s884", "h884", "d884", "s1688", "h1688", "c1688", "i8816", "16816", "16832", "161616", "hmma", "imma", "wmma",
    "gmma", "tensorop", "tensor16x8", "tensor8x8", "tensor32x32", "nvjet", "xmma", "flash_fwd", "flash_bwd",
    "flashattn", "_mi4x", "_mi16x", "_mi32x", "mfma", "xdl", "conv1x1", "conv2d_c1_k1", "direct_group",
    "dgrad_1x1_stride_2x2", "first_layer_wgrad_kernel",
];
#[rustfmt::skip]
const ELEMENTS: &[(&str, Element)] = &[
    ("bfloat16", Element::Bf16), ("bf16", Element::Bf16), ("_tst_", Element::Bf16), ("_bbs_", Element::Bf16),
    ("half", Element::F16), ("fp16", Element::F16), ("_f16", Element::F16), ("hgemm", Element::F16),
    ("_h884", Element::F16), ("_h1688", Element::F16), ("_hsh_", Element::F16), ("_hhs_", Element::F16),
    ("<float,", Element::F32), ("<float>", Element::F32), (" float,", Element::F32), ("sgemm", Element::F32),
    ("scudnn", Element::F32), ("f32f32", Element::F32), ("_sss_", Element::F32), ("tensorop_s1688", Element::F32),
    ("<double", Element::F64), ("dgemm", Element::F64), ("f64f64", Element::F64),
    ("<long", Element::I64), ("<bool", Element::Bool),
    ("opaquetype<1", Element::Bits8), ("opaquetype<2", Element::Bits16),
    ("opaquetype<4", Element::Bits32), ("opaquetype<8", Element::Bits64),
];

/// A kernel's name, read.
#[derive(Debug)]
pub(crate) struct KernelName {
    pub long: Text,
    pub short: Text,
    /// The family of work that it does itself, or `Unknown`.
    pub family: Family,
    /// It serves a product, by converting layouts or summing partial results.
    pub is_helper: bool,
    /// One of PyTorch's generic pointwise and reducing kernels.
    pub is_streaming: bool,
    pub pass: Option<Pass>,
    pub tensor_cores: Option<bool>,
    pub element: Option<Element>,
    /// Of the row-major product that it computes.
    pub trans: Option<[Trans; 2]>,
}

/// The names of a trace, each read once.
#[derive(Default)]
pub(crate) struct KernelNames(HashMap<Text, Rc<KernelName>>);

impl KernelNames {
    pub fn get(&mut self, recorded: &str) -> Rc<KernelName> {
        if let Some(name) = self.0.get(recorded) {
            return Rc::clone(name);
        }
        let recorded = Text::from(recorded);
        let name = Rc::new(KernelName::new(demangled(&recorded).map_or(recorded.clone(), Text::from)));
        self.0.insert(recorded, Rc::clone(&name));
        name
    }
}

/// nvprof keeps names as the linker has them, and so does PyTorch where they are too long for its demangler.
fn demangled(name: &str) -> Option<String> {
    /// A mangled name refers to its own parts, so a short one can stand for gigabytes.
    struct Bounded(String);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, part: &str) -> fmt::Result {
            self.0.push_str(part);
            if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
        }
    }
    let symbol = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new()).ok()?;
    Some(text.0)
}

impl KernelName {
    fn new(long: Text) -> Self {
        let short = shorten(&long);
        // FBGEMM is a library of embedding kernels.
        let lower = long.to_ascii_lowercase().replace("fbgemm", "");
        // CUTLASS names a kernel in its first template argument. Elsewhere the arguments would mislead.
        let title = if lower.contains("cutlass") { &lower } else { &short.to_ascii_lowercase().replace("fbgemm", "") };
        let has = |text: &str, fragments: &[&str]| fragments.iter().any(|fragment| text.contains(fragment));
        let head = title.split([',', '(']).next().unwrap_or_default();
        let is_helper = has(head, HELPERS) && !head.starts_with("cijk_a");
        let is_streaming = !is_helper && has(head, STREAMING);
        let families = [
            (COLLECTIVES, Family::Collective),
            (ATTENTION, Family::Attention),
            (CONVOLUTIONS, Family::Conv),
            (PRODUCTS, Family::MatMul),
        ];
        let family = families.iter().find(|(fragments, _)| !is_helper && !is_streaming && has(title, fragments));
        let family = family.map_or(Family::Unknown, |&(_, family)| family);
        let verdicts = [(WITHOUT_TENSOR_CORES, false), (WITH_TENSOR_CORES, true)];
        let passes = [("dgrad", Pass::Data), ("wgrad", Pass::Weight), ("_wrw", Pass::Weight)];
        let elements = ELEMENTS.iter().filter_map(|&(fragment, element)| Some((lower.find(fragment)?, element)));
        Self {
            family,
            is_helper,
            is_streaming,
            pass: passes.iter().find(|(fragment, _)| title.contains(fragment)).map(|&(_, pass)| pass),
            tensor_cores: (verdicts
                .iter()
                .find(|(fragments, _)| family.multiplies_matrices() && has(title, fragments)))
            .map(|&(_, used)| used),
            element: elements.min_by_key(|&(position, _)| position).map(|(_, element)| element),
            trans: transposes(title).filter(|_| family == Family::MatMul),
            short: short.into(),
            long,
        }
    }
}

/// PyProf's short name: up to the template or the parameters, without PyTorch's namespaces.
fn shorten(long: &str) -> String {
    let name =
        long.strip_prefix("void ").unwrap_or(long).replace("(anonymous namespace)::", "").replace("<unnamed>::", "");
    let name = name.split(['<', '(']).next().unwrap_or_default().trim();
    let kept: Vec<&str> = name.split("::").filter(|part| !matches!(*part, "at" | "cuda" | "native")).collect();
    if name.is_empty() { long.to_owned() } else { kept.join("::") }
}

/// The libraries are column-major, so their first operand is the row-major product's B.
fn transposes(name: &str) -> Option<[Trans; 2]> {
    let trans = |transposed: bool| if transposed { Trans::T } else { Trans::N };
    if name.contains("cijk_a") {
        return Some([trans(name.contains("_bjlk")), trans(name.contains("_alik"))]);
    }
    let length = if name.contains("nvjet") { 3 } else { 2 };
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric()).map(str::as_bytes);
    let letters = words.find(|word| word.len() == length && word.iter().all(|letter| b"nt".contains(letter)))?;
    Some([trans(letters[1] == b't'), trans(letters[0] == b't')])
}
