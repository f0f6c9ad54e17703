//! The family of `product.cu`.

use kernsmith_core::problem::grouped::Form;
use kernsmith_core::problem::quantized::Scaling;
use kernsmith_core::{DType, Param};

use super::product::Product;
use super::{MHZ, Task};
use crate::op::design::{AnyKernel, Design, Kernel, combinations};
use crate::runtime::cuda::TensorMap;
use crate::runtime::cuda::headers::{HOPPER_COPIES, STAGED_TILE, with_wgmma};
use crate::runtime::cuda::sizing::{CLUSTER_MULTIPROCESSORS, MAX_CLUSTER, usable_multiprocessors};
use crate::runtime::{Address, Arg, Grid, Launch, Machine, Plan, Source};

pub(super) const DESIGN: Design<Task> = Design { name: "weights", version: 2, params, shortlist, apply };

const PARAMS: [(&str, &[usize]); 9] = [
    ("bm", &[64, 128, 256]),
    ("bn", &[8, 16, 32, 64, 128, 160, 176, 192, 208, 256]),
    ("parts", &[1, 2, 4]),
    ("stages", &[2, 3, 4, 5, 6, 8]),
    ("slices", &[1, 2, 3, 4, 5, 6, 7, MAX_CLUSTER]),
    ("resident", &[1, 2, 3, 4]),
    ("pair", &[1, 2]),
    ("swap", &[0, 1]),
    ("dynamic", &[0, 1]),
];
const FILES: [&str; 5] = [
    include_str!("kernels/tiles.cuh"),
    include_str!("kernels/results.cuh"),
    include_str!("kernels/unpack.cuh"),
    include_str!("kernels/parts.cuh"),
    include_str!("kernels/product.cu"),
];
/// What the rows of a group's tiles are rounded up to.
const TAIL: usize = 32;

fn params(_: &Task) -> Vec<Param> {
    PARAMS.map(|(name, values)| Param::sizes(name, values.iter().copied())).into()
}

fn shortlist(_: &Task) -> Vec<Vec<usize>> {
    let [bm, bn, parts, stages, slices, resident, pair, swap, dynamic] = PARAMS.map(|(_, values)| values);
    let split = combinations(&[bm, &bn[..5], parts, stages, &slices[1..], resident, &[1], &[0], &[0]]);
    [split, combinations(&[bm, bn, parts, stages, &[1], resident, pair, swap, dynamic])].concat()
}

struct Hopper {
    /// It may be the transpose of the problem.
    task: Task,
    bm: usize,
    bn: usize,
    parts: usize,
    stages: usize,
    slices: usize,
    resident: usize,
    pair: usize,
    is_dynamic: bool,
}

fn apply(task: &Task, values: &[usize]) -> Option<AnyKernel> {
    let &[bm, bn, parts, stages, slices, resident, pair, swap, dynamic] = values else { return None };
    let task = Task { product: if swap == 1 { task.product.swapped()? } else { task.product.clone() }, ..*task };
    let kernel = Hopper { task, bm, bn, parts, stages, slices, resident, pair, is_dynamic: dynamic == 1 };
    (kernel.is_sound() && kernel.is_useful()).then(|| Box::new(kernel) as _)
}

impl Hopper {
    fn is_sound(&self) -> bool {
        let (&Self { bm, bn, slices, resident, pair, .. }, product) = (self, &self.task.product);
        let (n, has_blocks) = (product.sizes[1], product.scaling() == Some(Scaling::Block));
        // Scales that the producer brings must lie inside their matrix.
        let brings_scales = product.bits()[1] == 4 || (has_blocks && !product.is_swapped);
        // The driver adds 1 KiB to each block.
        self.layout()[3] + 1024 <= (self.task.spec.shared_bytes + 1024) / resident
            && self.registers() <= self.most_registers()
            && (product.form != Form::Tn || bn.is_multiple_of(64))
            && bn.is_multiple_of(self.tail())
            && (!has_blocks || if product.is_swapped { bn.is_power_of_two() } else { bm <= 128 })
            && (!product.is_swapped || (slices == 1 && bn >= 64))
            && (!self.is_dynamic || slices == 1)
            && (pair == 1 || (slices == 1 && bn >= 128 && n > bm && (n.is_multiple_of(2 * bm) || !brings_scales)))
            && slices <= CLUSTER_MULTIPROCESSORS * resident
    }

    fn is_useful(&self) -> bool {
        let (Task { product, spec, .. }, [m, n, k]) = (&self.task, self.task.product.sizes);
        (self.bn == 8 || self.bn < 2 * m || (self.bn == 64 && product.form == Form::Tn))
            && (self.bm == 64 || self.bm < 2 * n)
            && (!self.is_dynamic || product.experts > 0)
            && (self.slices == 1 || (self.slices <= k / self.step() && self.tiles() < 8 * spec.multiprocessors))
    }

    fn is_unpacked(&self) -> bool {
        self.task.product.bits()[1] < self.task.product.bits()[0]
    }

    /// `RUNS` in `parts.cuh`.
    fn runs(&self) -> usize {
        if self.task.product.is_promoted() && self.bn == 256 { 2 } else { 1 }
    }

    /// About how many a consumer needs, unless it defers its stores.
    fn registers(&self) -> usize {
        let promoted = if self.task.product.is_promoted() { self.bn / 2 / self.runs() } else { 0 };
        self.bn / 2 + promoted + if self.is_unpacked() { 72 } else { 32 }
    }

    /// Each of the four schedulers has its own registers, and one of them also has the producer's warp.
    fn even_share_of_registers(&self) -> usize {
        16384 / 32 / (self.resident * (self.bm / 64) + self.resident.div_ceil(4)) / 8 * 8
    }

    /// What a consumer can have, with the producer's. A few may spill.
    fn most_registers(&self) -> usize {
        if (self.bm, self.resident, self.slices) == (128, 1, 1) { 240 } else { self.even_share_of_registers() }
    }

    /// The registers that hold a tile's results while the next is multiplied, or 0 if they are stored at once.
    fn deferred(&self) -> usize {
        let (product, words) = (&self.task.product, self.bn.div_ceil(64) * 16 + 8);
        // A consumer that promotes or unpacks is too busy to store as well.
        let is_idle = !product.is_promoted() && !self.is_unpacked();
        if self.is_buffered() && is_idle && self.registers() + words <= self.most_registers() { words } else { 0 }
    }

    fn trades_registers(&self) -> bool {
        self.registers() + self.deferred() > self.even_share_of_registers()
    }

    /// `IS_BUFFERED` in `results.cuh`.
    fn is_buffered(&self) -> bool {
        self.slices == 1 && self.bn >= 64 && self.task.product.bits()[2] == 16
    }

    /// The depth of a part.
    fn depth(&self) -> usize {
        if self.task.product.factors.is_some() { 128 } else { 64 }
    }

    fn step(&self) -> usize {
        self.parts * self.depth()
    }

    /// What a tile's rows are rounded up to.
    fn tail(&self) -> usize {
        let product = &self.task.product;
        if product.experts > 0 && product.form != Form::Tn && self.slices == 1 && self.bn > 64 { TAIL } else { self.bn }
    }

    /// The rows in a box of A.
    fn box_rows(&self) -> usize {
        if self.task.product.form == Form::Tn { 64 } else { self.tail().min(self.bn / self.pair) }
    }

    /// Where A and the scales start in a part, and its size.
    fn part(&self) -> [usize; 3] {
        let (product, [a, b, _]) = (&self.task.product, self.task.product.bits().map(|bits| bits * self.depth() / 8));
        let scales = match product.scaling() {
            Some(Scaling::Block) if !product.is_swapped => 16 + 4 * self.bn,
            _ if product.bits()[1] == 4 => 4 * self.bm * self.depth().div_ceil(product.packing()[0]),
            _ => 0,
        };
        [self.bm * b, self.bm * b + self.bn * a, (self.bm * b + self.bn * a + scales).next_multiple_of(1024)]
    }

    /// Where the buffers, the barriers and the groups' ends start in shared memory, and its size.
    fn layout(&self) -> [usize; 4] {
        let ring = self.stages * self.parts * self.part()[2];
        let barriers = match self.slices {
            1 => ring + if self.is_buffered() { self.bm * 144 } else { 0 },
            slices => ring.max((self.bn + (slices - 1) * self.bn.div_ceil(slices) + 1) * 4 * (self.bm + 4)),
        };
        [ring, barriers, barriers + 192, barriers + 192 + 4 * self.task.product.experts]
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
        let units = down * n.div_ceil(self.bm * self.pair) * self.pair * self.slices;
        if self.slices == 1 {
            units.min(self.resident * self.task.spec.multiprocessors / self.pair * self.pair)
        } else {
            units
        }
    }

    fn threads(&self) -> usize {
        2 * self.bm + if self.trades_registers() { 128 } else { 32 }
    }

    fn source(&self) -> Source {
        let (product, [a_at, scales_at, part_bytes]) = (&self.task.product, self.part());
        let [buffers_at, barriers_at, ends_at, shared_bytes] = self.layout();
        #[rustfmt::skip]
        let source = product.unit("product").define_all(&[
            ("BM", self.bm), ("DEPTH", self.depth()), ("STEP", self.step()), ("PARTS", self.parts), ("STAGES", self.stages),
            ("CLUSTER_SLICES", self.slices), ("RESIDENT", self.resident), ("TAIL", self.tail()), ("BOX_ROWS", self.box_rows()),
            ("IS_PROMOTED", product.is_promoted().into()), ("A_AT", a_at), ("SCALES_AT", scales_at),
            ("PART_BYTES", part_bytes), ("BUFFERS_AT", buffers_at), ("BARRIERS_AT", barriers_at), ("ENDS_AT", ends_at),
            ("STAGED_PITCH", self.bm + 4), ("PAIR", self.pair), ("IS_DEFERRED", (self.deferred() > 0).into()), ("RUNS", self.runs()),
            ("IS_DYNAMIC", self.is_dynamic.into()), ("POSTS_AT", ends_at - 64), ("TRADES_REGISTERS", self.trades_registers().into()),
        ]);
        let mut source = with_wgmma(self.with_instructions(source), self.bn, [true; 2]);
        source.files.extend([HOPPER_COPIES, STAGED_TILE].into_iter().chain(FILES));
        source.shared_bytes = shared_bytes;
        source.registers = self.trades_registers().then_some(65536 / self.threads() / 8 * 8);
        source
    }

    /// Adds the macros from which `parts.cuh` makes a wgmma of each width.
    fn with_instructions(&self, mut source: Source) -> Source {
        let [shape, modifiers] = self.task.product.instruction();
        source = source.define("SHAPE", format!("{shape:?}")).define("MODIFIERS", format!("{modifiers:?}"));
        let widths: Vec<_> = (self.tail()..=self.bn).step_by(self.tail()).map(|width| width / self.runs()).collect();
        let constraint = if shape.contains("s32") { "\"+r\"" } else { "\"+f\"" };
        for &width in &widths {
            let numbered =
                |first: usize, count| Vec::from_iter((first..first + count).map(|it| format!("%{it}"))).join(", ");
            let inputs = match self.is_unpacked() {
                true => format!("{{{}}}, %{}", numbered(width / 2, 4), width / 2 + 4),
                false => numbered(width / 2, 3),
            };
            let totals = Vec::from_iter((0..width / 2).map(|index| format!("{constraint}(sums[{index}])")));
            source = (source.define(&format!("REGISTERS_{width}"), format!("\"{{{}}}\"", numbered(0, width / 2))))
                .define(&format!("INPUTS_{width}"), format!("{inputs:?}"))
                .define(&format!("TOTALS_{width}"), totals.join(", "));
        }
        source.define("EACH_WIDTH(DO)", String::from_iter(widths.iter().map(|width| format!("DO({width}) "))))
    }

    /// The maps of A and of B.
    fn maps(&self) -> [Arg; 2] {
        let (product, [m, n, k]) = (&self.task.product, self.task.product.sizes);
        let map = |index: usize, sizes: [usize; 3], [lines, matrices]: [usize; 2]| {
            let element_bytes = product.bits()[index].div_ceil(8);
            let steps = [sizes[0], sizes[0] * sizes[1]].map(|step| (step * element_bytes) as u64).into();
            let box_sizes = [128 / element_bytes, lines, matrices].map(|size| size as u32).into();
            let (address, sizes) =
                (Address::Operand(index ^ usize::from(product.is_swapped)), sizes.map(|size| size as u64).into());
            Arg::TensorMap(Some(TensorMap { address, element_bytes, sizes, steps, box_sizes }))
        };
        let (rows, matrices) = (|| map(0, [k, m, 1], [self.box_rows(), 1]), product.experts.max(1));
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
            let rows = m.next_multiple_of(self.tail());
            [rows, m.div_ceil(self.bn)].map(|count| (count * k.div_ceil(self.step()).div_ceil(self.slices)) as f64)
        };
        let [rows, steps] =
            product.groups.iter().map(of_group).fold([0.0; 2], |sum, own| [sum[0] + own[0], sum[1] + own[1]]);
        let (width, steps) = (rows / steps.max(1.0), steps * product.sizes[1].div_ceil(self.bm) as f64 / tiles);

        // The cycles of one part: in the tensor cores, in unpacking, and from the L2.
        let instructions = (self.depth() * a_bits / 256) as f64;
        let multiplying = instructions * (width / 2.0).max(16.0 + width / 4.0);
        let promoting = if product.scaling() == Some(Scaling::Block) && !product.is_swapped { 2.5 } else { 0.7 };
        let others = if b_bits < a_bits { 150.0 } else { f64::from(product.is_promoted()) * bn * promoting };
        let loaded = (bm * b_bits as f64 + width * (a_bits / self.pair) as f64) * self.depth() as f64 / 8.0;
        let shared = (bm / 64.0 * multiplying.max(others)).max(loaded / 36.0);
        let alone = if others > 0.0 { multiplying + 1.5 * others + 100.0 } else { multiplying };

        let per_unit = (tiles * self.slices as f64 / usable_multiprocessors(spec, self.slices, self.resident)).ceil();
        let together = per_unit.min(self.resident as f64);
        let latency = 1400.0 / (self.parts as f64 * (self.stages as f64 - if others == 0.0 { 1.5 } else { 1.0 }));
        let part = (together * shared).max(alone).max(latency) + 0.3 * latency / together + 20.0 / self.parts as f64;
        let storing =
            if self.deferred() > 0 { 0.02 } else { c_bits as f64 / if product.is_swapped { 330.0 } else { 300.0 } };
        let finish = bm * width * if self.slices > 1 { 0.25 } else { storing };
        // Blocks that take every so-manyth tile of uneven groups end at different times.
        let is_uneven = product.experts > 0 && self.slices == 1 && self.bn > 64 && !self.is_dynamic;
        let waves = (per_unit / together).ceil() * if is_uneven { 1.03 } else { 1.0 };
        let cycles = waves * (steps * self.parts as f64 * part + finish + if self.slices > 1 { 2200.0 } else { 200.0 });
        let memory_us = bytes / (1.4 * Machine::nvidia(spec.multiprocessors, MHZ as usize).bytes_per_us);
        let launches_us = if self.is_dynamic { 3.5 } else { 2.0 };
        launches_us + (cycles / MHZ).max(memory_us) + 0.2 * cycles / MHZ + 1e-3 * (self.resident + self.stages) as f64
    }

    fn plan(&self) -> Plan {
        let mut plan = Plan::of(self.source());
        let handed_out = if self.is_dynamic { Address::Scratch(0) } else { Address::Null };
        if self.is_dynamic {
            plan.reserve(1, 4);
            plan.sources
                .push(Source::cuda("restart", (DType::F32, DType::F32)).include(include_str!("kernels/restart.cu")));
            let (grid, args) = (Grid::linear(1, 1).overlapping(), vec![Arg::Pointer(handed_out)]);
            plan.launches.push(Launch { source: 1, kernel: "restart", grid, args });
        }
        let grid = Grid { cluster: self.slices * self.pair, ..Grid::linear(self.blocks(), self.threads()) };
        let args = [self.task.product.call(handed_out)].into_iter().chain(self.maps()).collect();
        plan.launches.push(Launch::new("product", grid.overlapping(), args));
        plan
    }
}
