//! A convolution's reference: on the device by `reference.cu`, and in an exported check by `samples.h`.

use kernsmith_core::problem::Operation;
use kernsmith_core::problem::conv::{Axis, Pass};
use kernsmith_core::{Conv, Trial};

use super::geometry::listed;
use crate::runtime::{Address, Arg, Grid, Launch, Plan, Source};

/// The fields of `Geometry`, in both files.
fn fields(conv: &Conv) -> impl Iterator<Item = usize> {
    let Conv { batch, channels, filters, groups, axes, .. } = *conv;
    let of_axes: [fn(&Axis) -> usize; 6] = [
        |axis| axis.size,
        |axis| axis.window,
        |axis| axis.stride,
        |axis| axis.pad[0],
        |axis| axis.dilation,
        Axis::output,
    ];
    let counts =
        [conv.pass as usize, conv.channels_last.into(), conv.epilogue as usize, batch, channels, filters, groups];
    counts.into_iter().chain(of_axes.into_iter().flat_map(move |field| axes.each_ref().map(field)))
}

pub(super) fn plan(conv: &Conv) -> Plan {
    let operands = conv.operands();
    let results = operands[2].layout.length;
    let sharers = if conv.pass == Pass::Weight { conv.output_places().next_power_of_two().min(256) } else { 1 };
    let mut args = vec![Arg::Struct("Geometry", fields(conv).map(|field| ("", Arg::size(field))).collect())];
    // With no bias, the result stands in for it.
    args.extend([0, 1, operands.len() - 1, operands.len()].map(|index| Arg::Pointer(Address::Operand(index))));
    args.extend([Arg::size(results), Arg::Uint(sharers as u32)]);
    let launches = vec![Launch::new("conv_reference", Grid::linear((results * sharers).div_ceil(256), 256), args)];
    let source = Source::cuda("conv_reference", (conv.dtype, conv.dtype)).include(include_str!("kernels/reference.cu"));
    Plan { launches, ..Plan::of(source) }
}

pub(super) fn exported_samples(conv: &Conv, trial: &Trial) -> String {
    let tolerance = conv.tolerance(trial);
    format!(
        "#define CONV_GEOMETRY {}\n#define CONV_ABSOLUTE_ERROR {:.3e}\n#define CONV_RELATIVE_ERROR {:.3e}\n\n{}",
        listed(fields(conv)),
        tolerance.absolute,
        tolerance.relative,
        include_str!("samples.h"),
    )
}
