//! The ceilings of a traced device, and the floor that they put under a row's time.
//!
//! A trace is usually read on another machine than it was recorded on, so the ceilings cannot be measured. They are
//! the makers' nominal dense rates, from `peaks.csv` (TFLOP/s and GB/s; a more specific name comes first). Those of
//! 16 bits are with f32 sums, which GeForce cards halve, and the MI250's are those of one of its two dies. A row with no
//! figures is a variant whose rates are not known, which must not be taken for the model that it is named after.

use std::str::FromStr;

use serde::Serialize;
use strum::IntoStaticStr;

use crate::{Element, Family, Row, TensorCores};

const TABLE: &str = include_str!("peaks.csv");

/// What a device can do at best, in operations or bytes a second.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Peaks {
    /// The device that the figures are for.
    pub name: String,
    /// The bandwidth of its memory.
    pub bytes_per_second: f64,
    /// f64 matrix arithmetic.
    pub f64: f64,
    /// f32 arithmetic, and all arithmetic outside matrix products.
    pub f32: f64,
    /// f32 products on tensor cores.
    pub tf32: f64,
    /// f16 products.
    pub f16: f64,
    /// bf16 products.
    pub bf16: f64,
    /// fp8 products.
    pub f8: f64,
    /// int8 products.
    pub int8: f64,
    /// fp4 products, if it has them.
    pub f4: Option<f64>,
}

/// The resource that sets a floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Bound {
    /// Arithmetic.
    Compute,
    /// Memory bandwidth.
    Memory,
}

/// The least time that some work can take.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Floor {
    /// The larger of its arithmetic at the peak and its bytes at the bandwidth.
    pub time_ns: f64,
    /// Which of the two that is; `None` for a helper kernel, which has no work of its own.
    pub bound: Option<Bound>,
}

impl Peaks {
    /// The peaks of the device whose name holds a known model's, as `NVIDIA H100 80GB HBM3` holds `H100`.
    pub fn named(device: &str) -> Option<Self> {
        let device = words(device);
        // These bear a model's name, with a fraction of its rates.
        if ["laptop", "mobile", "mig"].iter().any(|part| device.contains(&words(part))) {
            return None;
        }
        entries().find(|fields| device.contains(&words(fields[0]))).and_then(|fields| Self::parse(&fields))
    }

    /// The peaks of a traced device. One whose name holds no model number, as ROCm reports some, is known by its
    /// capability and multiprocessors. Any other is not, since a GeForce card can have those of a very different chip.
    pub(crate) fn traced(device: &str, [major, minor]: [u32; 2], multiprocessors: u32) -> Option<Self> {
        let wanted = [format!("{major}.{minor}"), multiprocessors.to_string()];
        let is_anonymous = !device.contains(|c: char| c.is_ascii_digit()) && !words(device).contains(" titan ");
        let alike = || entries().find(|fields| is_anonymous && fields[1..3] == wanted);
        Self::named(device).or_else(|| Self::parse(&alike()?))
    }

    fn parse(fields: &[&str]) -> Option<Self> {
        let tera = |column: usize| fields[column].parse::<f64>().ok().map(|rate| rate * 1e12);
        let (f32, f16) = (tera(5)?, tera(7)?);
        Some(Self {
            name: fields[0].to_owned(),
            bytes_per_second: fields[3].parse::<f64>().ok()? * 1e9,
            f64: tera(4)?,
            f32,
            tf32: tera(6).unwrap_or(f32),
            f16,
            bf16: tera(8).unwrap_or(f32),
            f8: tera(9).unwrap_or(f16),
            int8: tera(10).unwrap_or(f16),
            f4: tera(11),
        })
    }

    fn is_hopper(&self) -> bool {
        ["H100", "H200", "GH200"].iter().any(|model| self.name.starts_with(model))
    }

    /// The highest rate open to a row's arithmetic, if it is known. f32 reaches the TF32 rate only where the row used it.
    pub fn flops_per_second(&self, row: &Row) -> Option<f64> {
        Some(match row.work.as_ref().and_then(|work| work.element) {
            Some(Element::F64 | Element::C128) => self.f64,
            _ if !row.family.multiplies_matrices() => self.f32,
            Some(Element::F16) => self.f16,
            Some(Element::Bf16) => self.bf16,
            Some(Element::F8 | Element::F8E5M2 | Element::F6) => self.f8,
            Some(Element::F4) => self.f4?,
            Some(Element::I8 | Element::U8) => self.int8,
            Some(Element::I4 | Element::U4 | Element::I2 | Element::U2) => return None,
            _ if row.tensor_cores == TensorCores::Used => self.tf32,
            // Our kernels for Hopper make an f32 product of six in bf16.
            Some(Element::F32) if row.family == Family::MatMul && self.is_hopper() => self.bf16 / 6.0,
            _ => self.f32,
        })
    }

    /// The floor of a row whose bytes are known. What crosses a link between devices has none.
    pub fn floor(&self, row: &Row) -> Option<Floor> {
        if matches!(row.family, Family::Collective | Family::Transfer) {
            return None;
        }
        let compute = row.cost.flops.unwrap_or(0) as f64 / self.flops_per_second(row)?;
        let memory = row.cost.bytes? as f64 / self.bytes_per_second;
        let bound = if compute > memory { Some(Bound::Compute) } else { (memory > 0.0).then_some(Bound::Memory) };
        Some(Floor { time_ns: 1e9 * compute.max(memory), bound })
    }
}

impl FromStr for Peaks {
    type Err = String;

    /// A known device's name, or `TFLOPS,GBPS` for a device with one rate for all arithmetic.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rate = |text: &str| text.trim().parse::<f64>().ok().filter(|rate| rate.is_normal() && *rate > 0.0);
        let given =
            text.split_once(',').and_then(|(flops, bytes)| rate(flops).zip(rate(bytes))).map(|(flops, bytes)| {
                let [f64, f32, tf32, f16, bf16, f8, int8] = [flops * 1e12; 7];
                Self {
                    name: "your device".to_owned(),
                    bytes_per_second: bytes * 1e9,
                    f64,
                    f32,
                    tf32,
                    f16,
                    bf16,
                    f8,
                    int8,
                    f4: Some(f8),
                }
            });
        given.or_else(|| Self::named(text)).ok_or_else(|| {
            let known =
                crate::tensor::joined(entries().filter(|fields| !fields[3].is_empty()).map(|fields| fields[0]), ", ");
            format!("expected TFLOP/s and GB/s, such as 0.19,40, or one of {known}")
        })
    }
}

fn entries() -> impl Iterator<Item = Vec<&'static str>> {
    TABLE.lines().skip(1).map(|line| line.split(',').collect())
}

/// Lower-case words with a space on each side, so that `A10` is not found in `A100`.
fn words(name: &str) -> String {
    format!(" {} ", name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), " "))
}
