//! The family of `product.cu`.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::problem::grouped::Form;
use kernsmith_core::problem::quantized::Scaling;
use kernsmith_core::{Hardware, Param};

use super::product::Product;
use crate::op::design::{AnyKernel, Design, Kernel, combinations};
use crate::runtime::cuda::TensorMap;
use crate::runtime::cuda::headers::{STAGED_TILE, with_wgmma};
use crate::runtime::cuda::sizing::{CLUSTER_MULTIPROCESSORS, MAX_CLUSTER};
use crate::runtime::{Address, Arg, Grid, Launch, Machine, Plan};

pub(super) const DESIGN: Design<Task> = Design { name: "weights", version: 1, params, shortlist, apply };

const PARAMS: [(&str, &[usize]); 7] = [
    ("bm", &[64, 128, 256]),
    ("bn", &[8, 16, 32, 64, 128, 192, 256]),
    ("parts", &[1, 2, 4]),
    ("stages", &[2, 3, 4, 6, 8]),
    ("slices", &[1, 2, 3, 4, 5, 6, 7, MAX_CLUSTER]),
    ("resident", &[1, 2, 3, 4]),
    ("pair", &[1, 2]),
];
const MHZ: f64 = 1700.0;

/// A product on a GPU that has kernels for it.
#[derive(Clone)]
pub struct Task {
    product: Product,
    spec: CudaSpec,
    /// The least that it moves.
    bytes: f64,
}

impl Task {
    pub fn new(product: &Product, hardware: &Hardware) -> Option<Self> {
        let (&Hardware::Cuda(spec), [m, n, k]) = (hardware, product.sizes) else { return None };
        // The copy engine moves whole, aligned chunks of 16 bytes.
        let line = if product.form == Form::Tn { m } else { k };
        let is_aligned = (line * product.bits()[0].min(product.bits()[1]).max(8)).is_multiple_of(128)
            && n.is_multiple_of(8)
            && (product.scaling() != Some(Scaling::Block) || (m.is_multiple_of(4) && k.is_multiple_of(512)));
        let is_countable = m.max(n).max(k) < 1 << 28 && (m / 8 + product.experts + 1) * n.div_ceil(64) < 1 << 27;
        let task = || Self { product: product.clone(), spec, bytes: product.problem.bytes() };
        (spec.capability == 90 && is_aligned && is_countable).then(task)
    }
}

fn params(_: &Task) -> Vec<Param> {
    PARAMS.map(|(name, values)| Param::sizes(name, values.iter().copied())).into()
}

fn shortlist(_: &Task) -> Vec<Vec<usize>> {
    combinations(&PARAMS.map(|(_, values)| values))
}

struct Hopper {
    task: Task,
    bm: usize,
    bn: usize,
    parts: usize,
    stages: usize,
    slices: usize,
    resident: usize,
    pair: usize,
}

fn apply(task: &Task, values: &[usize]) -> Option<AnyKernel> {
    let (&[bm, bn, parts, stages, slices, resident, pair], product) = (values, &task.product) else { return None };
    let ([m, n, _], [_, weight_bits, _]) = (product.sizes, product.bits());
    let is_unpacked = weight_bits < product.bits()[0];
    let registers = bn / 2 * (1 + usize::from(product.is_promoted())) + if is_unpacked { 72 } else { 36 };
    // Each of the four schedulers has its own registers, and one of them also has the producer's warp.
    let has_registers = registers <= 16384 / 32 / (resident * (bm / 64) + resident.div_ceil(4)) / 8 * 8;
    let is_sound = has_registers
        && (bn == 8 || bn < 2 * m || (bn == 64 && product.form == Form::Tn))
        && (bm == 64 || bm < 2 * n)
        && (product.form != Form::Tn || bn >= 64)
        && (product.scaling() != Some(Scaling::Block) || bm <= 128)
        && (pair == 1 || (slices == 1 && bn >= 128 && n.is_multiple_of(2 * bm)))
        && slices <= CLUSTER_MULTIPROCESSORS * resident;
    let kernel = is_sound.then(|| Hopper { task: task.clone(), bm, bn, parts, stages, slices, resident, pair })?;
    // The driver adds 1 KiB to each block.
    let fits = kernel.layout()[3] + 1024 <= (task.spec.shared_bytes + 1024) / resident;
    let is_useful =
        slices == 1 || (slices <= product.sizes[2] / kernel.step() && kernel.tiles() < 8 * task.spec.multiprocessors);
    (fits && is_useful).then(|| Box::new(kernel) as _)
}

impl Hopper {
    /// The depth of a part.
    fn depth(&self) -> usize {
        if self.task.product.factors.is_some() { 128 } else { 64 }
    }

    fn step(&self) -> usize {
        self.parts * self.depth()
    }

    fn has_tails(&self) -> bool {
        self.task.product.experts > 0 && self.task.product.form != Form::Tn && self.slices == 1 && self.bn > 64
    }

    /// Where A and the scales start in a part, and its size.
    fn part(&self) -> [usize; 3] {
        let (product, [a, b, _]) = (&self.task.product, self.task.product.bits().map(|bits| bits * self.depth() / 8));
        let scales = match product.scaling() {
            Some(Scaling::Block) => 16 + 4 * self.bn,
            _ if product.bits()[1] == 4 => 4 * self.bm * self.depth().div_ceil(product.packing()[0]),
            _ => 0,
        };
        [self.bm * b, self.bm * b + self.bn * a, (self.bm * b + self.bn * a + scales).next_multiple_of(1024)]
    }

    /// Where the buffers, the barriers and the groups' ends start in shared memory, and its size.
    fn layout(&self) -> [usize; 4] {
        let ring = self.stages * self.parts * self.part()[2];
        let barriers = match self.slices {
            1 => ring + if self.bn >= 64 && self.task.product.bits()[2] == 16 { self.bm * 144 } else { 0 },
            slices => ring.max((self.bn + (slices - 1) * self.bn.div_ceil(slices) + 1) * 4 * (self.bm + 4)),
        };
        [ring, barriers, barriers + 128, barriers + 128 + 4 * self.task.product.experts]
    }

    /// The tiles of the groups that it is timed on.
    fn tiles(&self) -> usize {
        let product = &self.task.product;
        product.groups.iter().map(|[m, _]| m.div_ceil(self.bn)).sum::<usize>() * product.sizes[1].div_ceil(self.bm)
    }

    fn blocks(&self) -> usize {
        let Product { sizes: [m, n, _], experts, form, .. } = self.task.product;
        let down = match form {
            Form::Tn => experts * m.div_ceil(self.bn),
            _ => (m.div_ceil(self.bn) + experts.saturating_sub(1)).min(m),
        };
        let units = down * n.div_ceil(self.bm) * self.slices;
        if self.slices == 1 {
            units.min(self.resident * self.task.spec.multiprocessors / self.pair * self.pair)
        } else {
            units
        }
    }

    /// The maps of A and of B.
    fn maps(&self) -> [Arg; 2] {
        let (product, [m, n, k]) = (&self.task.product, self.task.product.sizes);
        let map = |index: usize, sizes: [usize; 3], [lines, matrices]: [usize; 2]| {
            let element_bytes = product.bits()[index].div_ceil(8);
            let steps = [sizes[0], sizes[0] * sizes[1]].map(|step| (step * element_bytes) as u64).into();
            let box_sizes = [128 / element_bytes, lines, matrices].map(|size| size as u32).into();
            let (address, sizes) = (Address::Operand(index), sizes.map(|size| size as u64).into());
            Arg::TensorMap(Some(TensorMap { address, element_bytes, sizes, steps, box_sizes }))
        };
        let (rows, matrices) = (|| map(0, [k, m, 1], [self.bn.min(64), 1]), product.experts.max(1));
        match product.form {
            Form::Nt if product.bits()[1] == 4 => [rows(), map(1, [128, k / 32, n / 8], [4, self.bm / 8])],
            Form::Nt => [rows(), map(1, [k, n, matrices], [self.bm, 1])],
            Form::Nn => [rows(), map(1, [n, k, matrices], [64, 1])],
            Form::Tn => [map(0, [m, k, 1], [64, 1]), map(1, [n, k, 1], [64, 1])],
        }
    }
}

impl Kernel for Hopper {
    fn time_us(&self) -> f64 {
        let (Task { product, spec, bytes }, [bm, bn]) = (&self.task, [self.bm, self.bn].map(|size| size as f64));
        let ([a_bits, b_bits, c_bits], tiles) = (product.bits(), self.tiles() as f64);
        let of_group = |&[m, k]: &[usize; 2]| {
            let rows = m.next_multiple_of(if self.has_tails() { 64 } else { self.bn });
            [rows, m.div_ceil(self.bn)].map(|count| (count * k.div_ceil(self.step()).div_ceil(self.slices)) as f64)
        };
        let [rows, steps] =
            product.groups.iter().map(of_group).fold([0.0; 2], |sum, own| [sum[0] + own[0], sum[1] + own[1]]);
        let (width, steps) = (rows / steps.max(1.0), steps * product.sizes[1].div_ceil(self.bm) as f64 / tiles);

        // The cycles of one part: in the tensor cores, in unpacking, and from the L2.
        let instructions = (self.depth() * a_bits / 256) as f64;
        let multiplying = instructions * (width / 2.0).max(16.0 + width / 4.0);
        let others = if b_bits < a_bits { 150.0 } else { f64::from(product.is_promoted()) * bn * 0.7 };
        let loaded = (bm * b_bits as f64 + width * (a_bits / self.pair) as f64) * self.depth() as f64 / 8.0;
        let shared = (bm / 64.0 * multiplying.max(others)).max(loaded / 36.0);
        let alone = if others > 0.0 { multiplying + 1.5 * others + 100.0 } else { multiplying };

        let per_unit = (tiles * self.slices as f64 / spec.multiprocessors as f64).ceil();
        let together = per_unit.min(self.resident as f64);
        let latency = 1400.0 / (self.parts as f64 * (self.stages as f64 - if others == 0.0 { 1.5 } else { 1.0 }));
        let part = (together * shared).max(alone).max(latency) + 0.3 * latency + 20.0 / self.parts as f64;
        let finish = bm * width * if self.slices > 1 { 0.25 } else { c_bits as f64 / 300.0 };
        let waves = (per_unit / together).ceil();
        let cycles = waves * (steps * self.parts as f64 * part + finish + if self.slices > 1 { 2200.0 } else { 200.0 });
        let memory_us = bytes / (1.4 * Machine::nvidia(spec.multiprocessors, MHZ as usize).bytes_per_us);
        2.0 + (cycles / MHZ).max(memory_us) + 0.2 * cycles / MHZ + 1e-3 * (self.resident + self.stages) as f64
    }

    fn plan(&self) -> Plan {
        let (product, [a_at, scales_at, part_bytes]) = (&self.task.product, self.part());
        let ([buffers_at, barriers_at, ends_at, shared_bytes], [shape, modifiers]) =
            (self.layout(), product.instruction());
        #[rustfmt::skip]
        let mut source = product.unit("product").define_all(&[
            ("BM", self.bm), ("DEPTH", self.depth()), ("STEP", self.step()), ("PARTS", self.parts), ("STAGES", self.stages),
            ("CLUSTER_SLICES", self.slices), ("RESIDENT", self.resident), ("HAS_TAILS", self.has_tails().into()),
            ("IS_PROMOTED", product.is_promoted().into()), ("A_AT", a_at), ("SCALES_AT", scales_at),
            ("PART_BYTES", part_bytes), ("BUFFERS_AT", buffers_at), ("BARRIERS_AT", barriers_at), ("ENDS_AT", ends_at),
            ("STAGED_PITCH", self.bm + 4), ("PAIR", self.pair),
        ]);
        source = source.define("SHAPE", format!("{shape:?}")).define("MODIFIERS", format!("{modifiers:?}"));
        let widths: Vec<_> = (if self.has_tails() { 64 } else { self.bn }..=self.bn).step_by(64).collect();
        let constraint = if shape.contains("s32") { "\"+r\"" } else { "\"+f\"" };
        for &width in &widths {
            let numbered =
                |first: usize, count| Vec::from_iter((first..first + count).map(|it| format!("%{it}"))).join(", ");
            let inputs = match product.bits() {
                [a, b, _] if b < a => format!("{{{}}}, %{}", numbered(width / 2, 4), width / 2 + 4),
                _ => numbered(width / 2, 3),
            };
            let totals = Vec::from_iter((0..width / 2).map(|index| format!("{constraint}(sums[{index}])")));
            source = (source.define(&format!("REGISTERS_{width}"), format!("\"{{{}}}\"", numbered(0, width / 2))))
                .define(&format!("INPUTS_{width}"), format!("{inputs:?}"))
                .define(&format!("TOTALS_{width}"), totals.join(", "));
        }
        source = source.define("EACH_WIDTH(DO)", String::from_iter(widths.iter().map(|width| format!("DO({width}) "))));
        source =
            (with_wgmma(source, self.bn, [true; 2]).include(STAGED_TILE).include(include_str!("kernels/tiles.cuh")))
                .include(include_str!("kernels/parts.cuh"))
                .include(include_str!("kernels/product.cu"));
        source.shared_bytes = shared_bytes;

        let grid =
            Grid { cluster: self.slices * self.pair, ..Grid::linear(self.blocks(), 2 * self.bm + 32) }.overlapping();
        let args = [product.call()].into_iter().chain(self.maps()).collect();
        Plan { launches: vec![Launch::new("product", grid, args)], ..Plan::of(source) }
    }
}
