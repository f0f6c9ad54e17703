//! A convolution as its kernels see it. `geometry.cuh` and `results.cuh` explain the terms.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::problem::conv::{Axis, Pass};
use kernsmith_core::{Conv, DType, Hardware, Math};

use crate::runtime::cuda::{headers, sizing};
use crate::runtime::{Address, Arg, Launch, Machine, Plan, Source};

/// Places, slots and tiles are counted in 32 bits, with room to run past the end.
pub const MOST_PLACES: usize = 1 << 30;
/// The clock at which estimates count cycles.
pub const MHZ: f64 = 1700.0;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub conv: Conv,
    pub spec: CudaSpec,
}

/// x or y.
#[derive(Clone, Copy)]
pub struct Tensor {
    pub lengths: [usize; 3],
    pub group_depth: usize,
}

impl Tensor {
    pub fn places(&self) -> usize {
        self.lengths.iter().product()
    }
}

impl Geometry {
    /// `None` unless the device is CUDA's and its kernels can count the problem's places.
    pub fn new(conv: &Conv, hardware: &Hardware) -> Option<Self> {
        let Hardware::Cuda(spec) = *hardware else { return None };
        let padded = conv.axes.iter().map(|axis| axis.size + axis.pad[0] + axis.pad[1] + axis.stride - 1);
        let weights = conv.elements()[1];
        if padded.fold(conv.batch, usize::saturating_mul) >= MOST_PLACES || weights >= MOST_PLACES {
            return None;
        }
        // Neighbouring axes without a window are one long axis.
        let mut conv = *conv;
        for _ in 0..2 {
            let [depth, height, width] = conv.axes;
            if height.is_pointwise() && width.is_pointwise() {
                conv.axes = [Axis::UNIT, depth, Axis { size: height.size * width.size, ..Axis::UNIT }];
            }
        }
        Some(Self { conv, spec })
    }

    pub fn is_data(&self) -> bool {
        self.conv.pass == Pass::Data
    }

    pub fn is_weight(&self) -> bool {
        self.conv.pass == Pass::Weight
    }

    pub fn element_bytes(&self) -> usize {
        self.conv.dtype.bytes()
    }

    pub fn sum_bytes(&self) -> usize {
        self.conv.dtype.accumulator().bytes()
    }

    /// Whether the tensor cores may take its type.
    pub fn suits_tensor_cores(&self) -> bool {
        self.spec.capability >= 80 && (self.element_bytes() == 2 || self.conv.math == Math::Tf32)
    }

    fn tensor(&self, is_input: bool) -> Tensor {
        let lengths = self.conv.axes.map(|axis| if is_input { axis.size } else { axis.output() });
        Tensor { lengths, group_depth: self.conv.group_shape()[usize::from(!is_input)] }
    }

    pub fn source(&self) -> Tensor {
        self.tensor(!self.is_data())
    }

    pub fn target(&self) -> Tensor {
        self.tensor(self.is_data())
    }

    pub fn phases(&self) -> [usize; 3] {
        self.conv.axes.map(|axis| if self.is_data() { axis.stride } else { 1 })
    }

    pub fn coarse(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.target().lengths[axis].div_ceil(self.phases()[axis]))
    }

    /// The most elements, a power of two, that move in one access and divide all these counts.
    pub fn run_dividing(&self, counts: &[usize]) -> usize {
        1 << counts.iter().fold(self.conv.align / self.element_bytes(), |bits, count| bits | count).trailing_zeros()
    }

    /// The rows and columns of each matrix of results, and how many there are.
    pub fn matrices(&self) -> [usize; 3] {
        let (channels, places) = (self.target().group_depth, self.conv.batch * self.coarse().iter().product::<usize>());
        let count = self.conv.groups * self.phases().iter().product::<usize>();
        match (self.is_weight(), self.conv.channels_last) {
            (true, _) => [channels, self.source().group_depth * self.conv.taps(), count],
            (false, true) => [places, channels, count],
            (false, false) => [channels, places, count],
        }
    }

    /// The time of moving each operand once, and this many more bytes.
    pub fn memory_us(&self, more_bytes: usize) -> f64 {
        let bytes = self.conv.elements().iter().sum::<usize>() * self.element_bytes() + more_bytes;
        bytes as f64 / (1.3 * Machine::nvidia(self.spec.multiprocessors, MHZ as usize).bytes_per_us)
    }

    /// A unit that so far has the geometry, and the way to the result.
    pub fn unit(&self, kernel: &str, taps_first: bool) -> Source {
        let Conv { channels, filters, groups, pass, channels_last, dtype, epilogue, align, .. } = self.conv;
        let is_small = self.conv.elements().iter().all(|&elements| elements < 3 << 29);
        #[rustfmt::skip]
        let source = Source::cuda(kernel, (dtype, dtype)).define_all(&[
            ("PASS", pass as usize), ("CHANNELS", channels), ("FILTERS", filters), ("GROUPS", groups),
            ("CHANNELS_LAST", channels_last.into()), ("EPILOGUE", epilogue as usize), ("ALIGN", align),
            ("TAPS_FIRST", taps_first.into()),
        ]);
        let with_axis = |source: Source, (index, axis): (usize, &Axis)| {
            let fields = [axis.size, axis.window, axis.stride, axis.pad[0], axis.dilation, axis.output()];
            source.define(&format!("AXIS_{index}"), listed(fields))
        };
        (self.conv.axes.iter().enumerate().fold(source, with_axis))
            .define("OFFSET_TYPE", if is_small { "int" } else { "i64" })
            .include(include_str!("kernels/geometry.cuh"))
            .include(include_str!("kernels/results.cuh"))
    }

    /// `Call` in `results.cuh`. Partial sums are at the start of the scratch.
    pub fn call(&self, slices: usize, has_partials: bool) -> Arg {
        let [m, n, batch] = self.matrices();
        let bias = if self.conv.epilogue.has_bias() { Address::Operand(3) } else { Address::Null };
        let fields = vec![
            ("first", Arg::Pointer(Address::Operand(0))),
            ("second", Arg::Pointer(Address::Operand(1))),
            ("result", Arg::Pointer(Address::Operand(2))),
            ("bias", Arg::Pointer(bias)),
            ("partials", Arg::Pointer(if has_partials { Address::Scratch(0) } else { Address::Null })),
            ("m", Arg::size(m)),
            ("n", Arg::size(n)),
            ("batch", Arg::Uint(batch as u32)),
            ("slices", Arg::Uint(slices as u32)),
            ("images", Arg::Uint(self.conv.batch as u32)),
        ];
        Arg::Struct("Call", fields)
    }

    fn quads(&self) -> usize {
        let [m, n, batch] = self.matrices();
        batch * m * n.div_ceil(4)
    }

    pub fn partial_bytes(&self, slices: usize) -> usize {
        slices * self.quads() * 4 * self.sum_bytes()
    }

    /// What writing partial sums and adding them up costs. They stay in the L2.
    pub fn reduction_us(&self, slices: usize) -> f64 {
        1.5 + self.partial_bytes(slices) as f64 / (15e3 * self.spec.multiprocessors as f64)
    }

    /// Ends a plan with the kernel that adds up its slices.
    pub fn with_reduction(&self, mut plan: Plan, slices: usize, taps_first: bool) -> Plan {
        let (grid, args) = (sizing::reduce_grid(self.quads(), slices, &self.spec), vec![self.call(slices, true)]);
        plan.launches.push(Launch { source: plan.sources.len(), kernel: "reduce", grid, args });
        plan.sources.push(self.unit("reduce", taps_first).include(headers::REDUCE));
        Plan { scratch_bytes: self.partial_bytes(slices), ..plan }
    }

    /// The registers that this many sums take.
    pub fn registers_of(&self, sums: usize) -> usize {
        if self.conv.dtype == DType::F64 { 2 * sums } else { sums }
    }
}

/// Values as C++ lists them.
pub fn listed(values: impl IntoIterator<Item = impl ToString>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(", ")
}
