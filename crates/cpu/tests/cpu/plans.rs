//! Prepared plans: every tile, the defaults, and what is refused.

use kernsmith_core::trial::Data;
use kernsmith_core::{Config, DType, Gemm};
use kernsmith_cpu::{PackedPlan, Plan};

use crate::{config, device, gemm, verify, verify_plan};

/// Random configurations reach most tiles; this reaches each, in each of its ways of reading.
#[test]
fn every_tile_is_exact() {
    let common = "hold=a,swap=0,pack_a=0,kc=64,nc=256,threads=1,split=mn,tasks=1";
    for device in kernsmith_cpu::instruction_sets(1) {
        let isa = device.model.rsplit(['(', ')']).nth(1).unwrap();
        let mut ran = 0;
        for (dtype, rows) in
            [DType::F32, DType::F64].into_iter().flat_map(|dtype| (1..=8).map(move |rows| (dtype, rows)))
        {
            // Whatever the tile's width, these columns leave it whole tiles and a partial one of its own shape.
            let outer = (1..=4).map(|vectors| (format!("outer,vectors={vectors},pack_b=0"), "NN", 191));
            for (tile, trans, columns) in outer.chain([("dot,pack_b=0".to_owned(), "NT", 7)]) {
                let gemm = gemm(&format!("gemm:{rows}x{columns}x19,dtype={dtype},trans={trans},beta=1"));
                for prefetch in ["off", "near"] {
                    let config = format!("kernel={tile},isa={isa},rows={rows},prefetch={prefetch},{common}");
                    if let Ok(plan) = Plan::new(&gemm, &config.parse().unwrap(), &device) {
                        verify_plan(&gemm, Data::Integers, &plan);
                        ran += 1;
                    }
                }
            }
        }
        assert!(ran >= 40, "only {ran} tiles ran on {}", device.model);
    }
}

#[test]
fn sums_staged_in_several_bands_are_exact() {
    let mut device = device(1);
    let kernsmith_core::Hardware::Cpu(spec) = &mut device.hardware else { panic!("{device:?} is not a processor") };
    spec.l2_bytes = 16 << 10;
    for (problem, swap) in [("gemm:900x40x20,dtype=bf16,epilogue=bias_relu", 0), ("gemm:40x900x20,beta=1", 1)] {
        let gemm = gemm(problem);
        let changes = format!("swap={swap},pack_a=1,pack_b=1,kc=8,nc=16");
        verify_plan(&gemm, Data::Integers, &Plan::new(&gemm, &config(&gemm, &device, &changes), &device).unwrap());
    }
}

#[test]
fn a_packed_b_serves_every_order_and_transpose() {
    let device = device(3);
    for sizes in ["1x70x33", "37x130x260", "5x3x0", "0x4x4", "9x1x40"] {
        for keys in ["trans=NN", "trans=NT,dtype=f64,beta=1", "trans=TN,order=col", "trans=TT,order=col,dtype=f16"] {
            let gemm = *format!("gemm:{sizes},{keys}").parse::<kernsmith_core::Problem>().unwrap().as_gemm().unwrap();
            // SAFETY: the operands are those of the plan's product.
            verify(&gemm, Data::Integers, |call| unsafe { PackedPlan::new(&gemm, &device, call.b).unwrap().run(call) });
        }
    }
}

#[test]
fn every_start_belongs_to_its_space_however_extreme_the_shape() {
    let sizes = [0, 1, 17, 3000, 1 << 33];
    for device in [device(1), device(96)] {
        for (m, n, k) in sizes.into_iter().flat_map(|m| [(m, 5, 4096), (4096, m, 5), (5, 4096, m)]) {
            let gemm = Gemm::new(m, n, k, DType::F32).canonical();
            let space = kernsmith_cpu::space(&gemm.into(), &device);
            assert_eq!(space.default_config(), Some(&kernsmith_cpu::default_config(&gemm, &device).unwrap()));
            for family in &space.families {
                for start in &family.starts {
                    assert!(family.contains(start), "{gemm}: {start}");
                    assert!(family.rules.estimate(start).unwrap().time_us.is_finite(), "{gemm}: {start}");
                }
            }
        }
    }
}

#[test]
fn a_stored_configuration_is_checked() {
    let (gemm, device) = (gemm("gemm:64x64x64,dtype=bf16"), device(2));
    let refusal = |config: &Config| Plan::new(&gemm, config, &device).unwrap_err().to_string();
    for (changes, reason) in [
        ("rows=99", "no tile"),
        ("rows=0", "`rows`"),
        ("kc=-1", "`kc`"),
        ("isa=sse", "`isa`"),
        ("threads=3", "more threads than are allowed"),
        ("pack_b=0", "in place"),
        ("threads=2,tasks=9223372036854775807", "too many tasks"),
    ] {
        let refusal = refusal(&config(&gemm, &device, changes));
        assert!(refusal.contains(reason), "{changes}: {refusal}");
    }
    assert!(refusal(&Config::new("wgmma")).contains("`kernel`"));
}
