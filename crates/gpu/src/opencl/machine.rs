//! What OpenCL does not tell about a device, guessed from its make.

use kernsmith_core::device::{OpenClMake, OpenClSpec};

use crate::portable::Machine;

pub(super) fn machine(spec: &OpenClSpec) -> Machine {
    let nvidia = Machine::nvidia(spec.units, spec.clock_mhz);
    let (local_bytes, unit_cycles) = (spec.local_bytes as f64, nvidia.units * nvidia.mhz);
    match spec.make {
        OpenClMake::Nvidia => nvidia,
        OpenClMake::Amd => Machine {
            lanes: 64.0,
            wave: 64.0,
            wave_cycles: 4.0,
            local_bytes,
            bytes_per_us: 7.0 * unit_cycles,
            ..nvidia
        },
        // Intel counts each vector engine as a unit, and sixteen of them share a work-group.
        OpenClMake::Intel => Machine {
            units: (nvidia.units / 16.0).ceil(),
            wave: 16.0,
            wave_cycles: 2.0,
            local_bytes,
            bytes_per_us: 0.5 * unit_cycles,
            launch_us: 5.0,
            ..nvidia
        },
        OpenClMake::OtherGpu => Machine {
            lanes: 32.0,
            wave: 16.0,
            wave_cycles: 2.0,
            local_words: 8.0,
            local_bytes,
            registers: 16_384.0,
            bytes_per_us: 4.0 * unit_cycles,
            launch_us: 20.0,
            ..nvidia
        },
        // A core runs the work-items of one group in turn.
        OpenClMake::Cpu => Machine {
            lanes: 4.0,
            wave: 1.0,
            local_words: 8.0,
            threads: 1.0,
            latency: 100.0,
            bytes_per_us: 4.0 * unit_cycles,
            launch_us: 10.0,
            ..nvidia
        },
    }
}
