//! `libkernsmith_cublas` between a program and mocks of cuBLAS and the driver, which print what reaches them.

use std::io::{self, Write};

use kernsmith_core::device::CudaSpec;
use kernsmith_core::plan::Plan;
use kernsmith_core::{Deflated, Device, DeviceId, Hardware, Problem};
use kernsmith_gpu::cuda;

use super::winners;
use crate::user::{Ran, User};

const SPEC: CudaSpec = CudaSpec { capability: 90, multiprocessors: 108, shared_bytes: 163 << 10, l2_bytes: 40 << 20 };
const SMALL: [&str; 2] = ["gemm:64x96x32,trans=NT", "gemm:64x96x32,trans=NT,epilogue=bias"];
const DEEP: [&str; 3] =
    ["gemm:1024x768x50257,dtype=bf16,trans=NT", "gemm:32x32x65536,trans=NT", "gemm:32x32x65536,trans=NT,epilogue=bias"];

/// 8-bit products, each with the words that call it, and with where its C, scales and bias then are.
const NARROW: [(&str, &str, &str); 5] = [
    ("qgemm:24x256x512,a=e4m3,b=e4m3", "fp8", "c000 e000 f000 0"),
    ("qgemm:24x256x512,a=e5m2,b=e4m3,sums=fast,dtype=f32", "set_25=1 fp8_mixed", "c000 e000 f000 0"),
    ("qgemm:24x256x512,a=e4m3,b=e4m3,scales=row,epilogue=bias", "set_31=3 set_32=3 set_7=4 fp8", "c000 e000 f000 d000"),
    ("qgemm:24x256x512,a=e4m3,b=e4m3,scales=block", "set_31=5 set_32=4 fp8", "c000 e000 f000 0"),
    ("qgemm:24x256x512,a=int8,b=int8", "int8", "c000 0 0 0"),
];

/// Levels 1 and 2, each with what the mock driver should print of its kernel's parameters.
const VECTORS: [(&str, &str); 7] = [
    ("axpy:999", "..p.p.f"),
    ("scal:999", "..p.f"),
    ("swap:999,dtype=f64,incx=3,incy=-2,align=8", "..p...p"),
    ("dot:16777216", "...p.p.p.p"),
    ("iamax:999", ".....p.p"),
    ("gemv:30x20,trans=T,lda=24,beta=1", ".....p..p.p.ff"),
    ("ger:30x20,incy=2", "..p..p.p...f"),
];

/// Our launch of a column-major call, whose A and B change places.
const OURS: &str = "ours stream=0 a=b000 b=a000 c=c000 bias=0 scratch=0";
const THEIRS: &str = "cublas c=c000 ldc=96";

/// A user with the mocks, and with plans for the small problems and, using scratch, for the deep ones.
fn user() -> User {
    let user = User::new();
    let functions = include_str!("../../../crates/gpu/src/runtime/cuda/driver.rs").lines().filter_map(|line| {
        let (name, _) = line.strip_prefix("        cu")?.split_once('(')?;
        Some(format!("__attribute__((weak)) int cu{name}() {{ return 0; }}\n"))
    });
    user.write("stubs.c", functions.collect::<String>());
    user.write("versions", "libcublas.so.13 { global: cublas*; };");
    user.shell(
        "set -e; so() { name=$1; shift; cc -shared -fPIC -Wl,-soname,$name -o $name \"$@\"; }
         so libcuda.so.1 $PROGRAMS/mock_driver.c stubs.c
         so libcublas.so.13 $PROGRAMS/mock_cublas.c $PROGRAMS/mock_cublas_vectors.c -Wl,--version-script,versions
         so calls.so $PROGRAMS/cublas_calls.c libcublas.so.13 libcuda.so.1
         cc -o load $PROGRAMS/load.c -ldl",
    )
    .expect(0);
    user.publish(&plan());
    user
}

fn device() -> Device {
    Device {
        id: DeviceId::Cuda(0),
        model: "Mock GPU".into(),
        threads: 0,
        software: "CUDA driver 13.0, NVRTC 13.0".into(),
        unique: String::new(),
        memory_bytes: 16 << 30,
        hardware: Hardware::Cuda(SPEC),
    }
}

fn plan() -> Plan {
    let (device, mut plan) = (device(), Plan::default());
    let mut choose = |text: &str| {
        let problem: Problem = text.parse().unwrap();
        let starts = cuda::space(&problem, &device).families.into_iter().flat_map(|family| family.starts);
        // The mock cannot say how many registers a kernel has, which that family checks.
        let starts = starts.filter(|config| config.family() != "hopper");
        let mut plans =
            starts.map(|config| (kernsmith_gpu::plan(&problem, &config, &device.hardware).unwrap(), config));
        let (laid_out, config) = plans.find(|(plan, _)| (plan.scratch_bytes > 0) == DEEP.contains(&text)).unwrap();
        plan.binaries
            .extend(laid_out.sources.iter().map(|source| (source.key(SPEC.capability), Deflated::of(b"gemm\0"))));
        let version = cuda::family_version(config.family()).unwrap();
        (problem, config, version)
    };
    let mut configs: Vec<_> = SMALL.into_iter().chain(DEEP).map(&mut choose).collect();
    for (text, parameters) in VECTORS.into_iter().chain(NARROW.map(|(text, ..)| (text, "qgemm"))) {
        let problem: Problem = text.parse().unwrap();
        let family = cuda::space(&problem, &device).families.remove(0);
        let config = family.starts[0].clone();
        let key = kernsmith_gpu::plan(&problem, &config, &device.hardware).unwrap().sources[0].key(SPEC.capability);
        plan.binaries.insert(key, Deflated::of(format!("{parameters}\0").as_bytes()));
        configs.push((problem, config, family.version));
    }
    plan.devices.push(winners(&device, ("cuBLAS", "13.1.2"), configs));
    plan
}

fn run(user: &User, words: &str) -> Ran {
    user.shell(&format!("kernsmith run -- ./load ./calls.so -- {words}")).expect(0)
}

/// The scratch of each call; `None` for one that went to cuBLAS.
fn scratches(ran: &Ran) -> Vec<Option<&str>> {
    ran.stdout.lines().map(|line| Some(line.split_once("scratch=")?.1)).collect()
}

#[test]
fn record_names_each_problem_once_and_forwards_every_argument() {
    let user = user();
    let words = "sgemm ex misaligned strided lt syrk math_mode=3 sgemm math_mode=0 context=2 deep";
    let ran = user.shell(&format!("kernsmith record -- ./load ./calls.so -- {words}")).expect(0);
    assert_eq!(ran.stdout, user.shell(&format!("./load ./calls.so -- {words}")).stdout);
    assert_eq!(
        user.logged(),
        [
            "\"gemm:32x32x65536,trans=NT\",1,cuda:1,,libcublas.so.13,",
            "\"gemm:64x96x32,trans=NT\",2,cuda:0,,libcublas.so.13,",
            "\"gemm:64x96x32,math=tf32,trans=NT\",1,cuda:0,,libcublas.so.13,",
            "\"gemm:64x96x32,trans=NT,align=4\",1,cuda:0,,libcublas.so.13,",
            "\"gemm:64x96x32,trans=NT,epilogue=bias\",1,cuda:0,,libcublas.so.13,",
            "\"gemm:24x16x8,dtype=bf16,out=f32,trans=TN,batch=5,lda=32,stride_a=8589934592,stride_b=0,beta=1\",1,\
             cuda:0,,libcublas.so.13,",
            "cublasSsyrk_v2,1,,,libcublas.so.13,symmetric",
        ]
    );
}

#[test]
fn tuned_calls_are_launched_on_their_stream_and_in_their_context() {
    let ran = run(&user(), "sgemm ex stream=51 lt stream=0 context=2 sgemm");
    let with_bias = "ours stream=51 a=b000 b=a000 c=c000 bias=d000 scratch=0";
    assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), [OURS, OURS, with_bias, OURS]);
    assert_eq!(ran.stderr, "kernsmith: 4 calls served, 0 forwarded\n");
}

#[test]
fn what_differs_from_the_tuned_call_is_forwarded() {
    let user = user();
    let settings = [
        "pointer_mode=1",
        "math_mode=1",
        "math_mode=2",
        "math_mode=3",
        "math_mode=4",
        "multiprocessors=8",
        "context=0",
    ];
    let of_lt = ["epilogue=2 lt", "epilogue=84 lt", "epilogue=6 lt", "scale=e000 lt", "counters=e000 lt", "lt_apart"];
    let calls = ["ex=3", "misaligned", "strided", "syrk", "in_place", "null", "scale_only"]
        .into_iter()
        .chain(of_lt)
        .map(str::to_owned);
    for words in settings.map(|setting| format!("{setting} sgemm")).into_iter().chain(calls) {
        let ran = run(&user, &words);
        assert!(
            ran.stdout.starts_with("cublas") && ran.stderr.contains("0 calls served, 1 forwarded"),
            "{words}: {}",
            ran.stderr
        );
    }
    assert_eq!(run(&user, "negative").stdout, "cublas c=c000 ldc=-1\nstatus 7\n");
    assert_eq!(run(&user, "math_mode=10 sgemm").stdout.trim(), OURS);
}

#[test]
fn the_default_algorithm_for_tensor_cores_is_served_at_full_precision() {
    assert_eq!(run(&user(), "ex=63").stdout.trim(), OURS);
}

#[test]
fn a_program_that_asks_for_its_librarys_bits_gets_them() {
    let user = user();
    let explain = |setting: &str, words: &str| {
        user.shell(&format!("{setting} kernsmith run --explain -- ./load ./calls.so -- {words}")).expect(0)
    };
    for setting in [
        "CUBLAS_WORKSPACE_CONFIG=:16:8",
        "CUBLAS_WORKSPACE_CONFIG=:0:0",
        "CUBLAS_WORKSPACE_CONFIG=:4096:8",
        "CUBLASLT_WORKSPACE_SIZE=1",
        "CUBLAS_BATCH_INVARIANCE_FLAGS=8",
    ] {
        explain(setting, "sgemm lt dot").says("0 calls served, 3 forwarded").says("own bits");
    }
    let ample = "CUBLAS_WORKSPACE_CONFIG=:4096:2:16:8 CUBLASLT_WORKSPACE_SIZE=32768 CUBLAS_BATCH_INVARIANCE_FLAGS=0";
    explain(ample, "sgemm lt").says("2 calls served");

    for (words, expected) in [
        ("lt invariance=8 lt invariance=8000 lt", [true, false, true].as_slice()),
        ("schemes=7 lt schemes=0 lt lt_deep schemes=2 lt", &[true, false, false, true]),
    ] {
        let ran = explain("", words).says("own bits");
        assert_eq!(scratches(&ran).iter().map(Option::is_some).collect::<Vec<_>>(), expected, "{words}");
    }
    assert_eq!(run(&user, "bad_query").stdout, "status 7\n");
}

#[test]
fn emulation_or_a_share_of_the_gpu_makes_a_plan_stale() {
    let user = user();
    let script = |setting: &str, words: &str| format!("{setting} kernsmith run -- ./load ./calls.so -- {words} sgemm");
    for (setting, words) in [
        ("CUBLAS_EMULATE_SINGLE_PRECISION=1", ""),
        ("CUBLAS_EMULATE_DOUBLE_PRECISION=1", ""),
        ("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50", ""),
        ("", "mps_share=20"),
        ("", "context_share=20"),
        ("", "stream=96"),
    ] {
        assert_eq!(user.shell(&script(setting, words)).says("stale plan: 1").stdout.trim(), THEIRS, "{setting}{words}");
    }
    assert_eq!(user.shell(&script("CUBLAS_EMULATE_SINGLE_PRECISION=0", "")).stdout.trim(), OURS);

    user.alter_plan(|entry| entry.software = "CUDA driver 13.0 with CUBLAS_EMULATE_SINGLE_PRECISION=1, NVRTC".into());
    assert_eq!(user.shell(&script("CUBLAS_EMULATE_SINGLE_PRECISION=1", "")).stdout.trim(), OURS);
    assert_eq!(user.shell(&script("", "")).stdout.trim(), THEIRS);
}

#[test]
fn kernels_overlap_only_with_a_driver_whose_graphs_allow_it() {
    let user = user();
    for (version, release, overlaps) in [(12020, "12.2", false), (12030, "12.3", true)] {
        user.alter_plan(|entry| entry.software = format!("CUDA driver {release}, NVRTC 12.0"));
        let ran =
            user.shell(&format!("MOCK_ATTRIBUTES=1 kernsmith run -- ./load ./calls.so -- driver={version} sgemm"));
        assert_eq!(ran.says("1 call").stdout, format!("{}{OURS}\n", if overlaps { "attribute 6\n" } else { "" }));
    }
}

/// For each call, the first that had the same scratch. All must have been served.
fn first_uses(ran: &Ran) -> Vec<usize> {
    let found: Vec<_> = scratches(ran).into_iter().map(Option::unwrap).collect();
    found.iter().map(|scratch| found.iter().position(|other| other == scratch).unwrap()).collect()
}

#[test]
fn streams_and_graphs_never_share_scratch() {
    let ran = run(&user(), "deep deep stream=5c deep capture=1 deep deep capture=2 deep capture=0 deep");
    assert_eq!(first_uses(&ran), [0, 0, 2, 3, 3, 5, 2]);
    // This handle stands for each thread's own stream.
    assert_eq!(first_uses(&run(&user(), "stream=2 capture=1 deep deep_elsewhere deep")), [0, 1, 0]);
}

#[test]
fn a_matrix_times_its_own_transpose_is_left_to_cublas_if_the_kernel_is_not_symmetric() {
    let (user, device) = (user(), device());
    let problem: Problem = "gemm:256x256x512,trans=NT".parse().unwrap();
    for (name, is_symmetric) in [("simt", true), ("bf16x6", false)] {
        let family = cuda::space(&problem, &device).families.into_iter().find(|it| &*it.name == name).unwrap();
        let plan_of = |config| kernsmith_gpu::plan(&problem, config, &device.hardware).unwrap();
        let code = |source: &kernsmith_gpu::Source| (source.key(SPEC.capability), Deflated::of(b"gemm\0"));
        let binaries = plan_of(&family.starts[0]).sources.iter().map(code).collect();
        let winner = (problem.clone(), family.starts[0].clone(), family.version);
        let devices = vec![winners(&device, ("cuBLAS", "13.1.2"), vec![winner])];
        user.publish(&Plan { devices, binaries, ..Plan::default() });
        let ran = run(&user, "gram=1000 gram");
        assert_eq!(ran.stdout.lines().last().unwrap().starts_with("ours"), is_symmetric, "{}", ran.stdout);
        ran.says(if is_symmetric { "2 calls served" } else { "1 call served" });
    }
}

#[test]
fn every_capture_is_served_and_a_destroyed_graphs_scratch_is_used_again() {
    let user = user();
    let captures: String = (1..=20).map(|capture| format!(" capture={capture} deep")).collect();
    assert_eq!(first_uses(&run(&user, &format!("stream=5c{captures}"))), Vec::from_iter(0..20));

    let words = "stream=5c capture=1 deep capture=0 deep capture=2 deep destroy=1 capture=3 deep capture=4 deep";
    assert_eq!(first_uses(&run(&user, words)), [0, 1, 2, 0, 4]);
}

#[test]
fn past_the_cap_a_call_borrows_its_scratch_from_the_driver() {
    let words = "vocabulary stream=5c capture=1 vocabulary deep";
    let ran = user().shell(&format!("KERNSMITH_SCRATCH_MB=300 kernsmith run -- ./load ./calls.so -- {words}"));
    assert_eq!(scratches(&ran), [Some("10000000000"), Some("bb00"), None, Some("10100000000")]);
    assert!(ran.says("3 calls served").stdout.contains("\nfree bb00\n"));
}

#[test]
fn low_memory_never_changes_who_computes_a_problem() {
    let user = user();
    let ran = run(&user, "free=0 deep free=100000000 deep vocabulary free=0 stream=5c capture=1 vocabulary");
    let [managed, device, managed_in_graph] = ["1000000aa00", "10100000000", "1020000aa00"].map(Some);
    assert_eq!(scratches(&ran), [managed, managed, device, managed_in_graph]);

    let ran = run(&user, "free=0 vocabulary free=100000000 vocabulary deep").says("no room for scratch: 2");
    assert_eq!(scratches(&ran), [None, None, Some("10000000000")]);
}

#[test]
fn with_no_room_for_scratch_only_a_lent_workspace_is_used() {
    let script = "KERNSMITH_SCRATCH_MB=0 kernsmith run -- ./load ./calls.so -- deep lt_deep workspace=7000010 lt_deep";
    assert_eq!(scratches(&user().shell(script).expect(0)), [None, None, Some("7000100")]);
}

#[test]
fn a_refused_launch_is_left_to_cublas_with_one_warning() {
    let ran = run(&user(), "refuse=1 sgemm sgemm refuse=0 sgemm");
    assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), [THEIRS, THEIRS, OURS]);
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{}", ran.stderr);
}

#[test]
fn a_kernel_whose_code_does_not_inflate_is_left_to_cublas() {
    let (user, mut plan) = (user(), plan());
    plan.binaries.values_mut().for_each(|code| _ = code.0.pop());
    user.publish(&plan);
    assert_eq!(run(&user, "sgemm").says("code in the plan file is damaged").stdout.trim(), THEIRS);
}

#[test]
fn plans_of_another_driver_or_without_their_code_are_stale() {
    let user = user();
    user.alter_plan(|entry| entry.software = "CUDA driver 13.01, NVRTC 13.0".into());
    assert!(run(&user, "sgemm").stderr.contains("stale plan: 1"));
    assert!(user.shell("kernsmith run --require-plans -- true").expect(1).stderr.contains("stale"));

    user.publish(&Plan { binaries: Default::default(), ..plan() });
    let ran = user.shell("kernsmith run --require-plans -- ./load ./calls.so -- sgemm").expect(1);
    assert_eq!(ran.stdout.trim(), THEIRS);
}

#[test]
fn record_names_the_calls_of_levels_1_and_2() {
    let user = user();
    let words = "axpy scal swap dot iamax iamax=1 gemv ger";
    let ran = user.shell(&format!("kernsmith record -- ./load ./calls.so -- {words}")).expect(0);
    assert_eq!(ran.stdout, user.shell(&format!("./load ./calls.so -- {words}")).stdout);
    let logged = user.logged();
    assert_eq!(logged.len(), VECTORS.len());
    for (problem, _) in VECTORS {
        let start = format!("{problem},{},cuda:0,", if problem.starts_with("iamax") { 2 } else { 1 });
        assert!(logged.iter().any(|line| line.replace('"', "").starts_with(&start)), "{start} in {logged:#?}");
    }
}

#[test]
fn levels_1_and_2_get_their_operands_and_scalars() {
    let user = user();
    let ran = run(&user, "stream=51 axpy scal gemv ger pointer_mode=1 swap");
    let launched = ["b000 c000 2", "b000 2", "a000 b000 c000 2 1", "a000 c000 b000 2", "b008 c000"];
    assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), launched.map(|it| format!("ours stream=51 {it}")));
    user.shell("kernsmith run --require-plans -- ./load ./calls.so -- axpy").expect(0);
}

#[test]
fn a_reduction_is_waited_for_only_if_its_result_goes_to_the_host() {
    let user = user();
    let stdout = |words| run(&user, words).stdout;
    let waited = "ours stream=51 10000000000 b000 c000 host\nwait stream=51\nresult 0x1.8p+0 -1\n";
    assert_eq!(stdout("stream=51 dot"), waited);
    assert_eq!(stdout("pointer_mode=1 dot"), "ours stream=0 10000000000 b000 c000 e004\nresult -0x1p+0 -1\n");
    assert!(stdout("iamax").ends_with("result 3fc00001 -1\n"));
    assert!(stdout("iamax=1").ends_with("result 3fc00001 0\n"));
    assert!(stdout("word=5 element=ff800000 iamax").ends_with("copy b014\nwait stream=0\nresult 6 -1\n"));
    assert!(stdout("word=5 element=7fc00000 iamax").ends_with("cublas Isamax_v2\nresult ffffffff -1\n"));

    let captured = stdout("stream=5c dot capture=1 dot pointer_mode=1 dot");
    let calls: Vec<_> = captured.lines().filter(|line| line.starts_with(['o', 'c'])).skip(1).collect();
    assert_eq!(calls, ["cublas Sdot_v2", "ours stream=5c 10100000000 b000 c000 e004"]);
}

#[test]
fn the_corners_of_levels_1_and_2_are_left_to_cublas() {
    let user = user();
    for words in [
        "pointer_mode=1 axpy",
        "pointer_mode=1 gemv",
        "pointer_mode=1 iamax",
        "math_mode=2 dot",
        "alpha=0 scal",
        "alpha=1 scal",
        "alpha=0 gemv",
        "increment=0 axpy",
        "increment=0 ger",
        "increment=ffffffff scal",
        "increment=2 axpy",
        "y=b000 axpy",
        "y=c004 axpy",
        "y=c001 axpy",
        "refuse=1 dot",
    ] {
        let ran = run(&user, words);
        assert!(ran.stdout.starts_with("cublas"), "{words}: {}", ran.stdout);
        ran.says("0 calls served, 1 forwarded");
    }
}

#[test]
fn eight_bit_calls_are_recorded_and_served_with_their_scales() {
    let user = user();
    for (problem, words, addresses) in NARROW {
        user.shell(&format!("kernsmith record -- ./load ./calls.so -- {words}")).expect(0);
        assert_eq!(user.logged(), [format!("\"{problem}\",1,cuda:0,,libcublas.so.13,")]);
        assert_eq!(run(&user, &format!("stream=51 {words}")).stdout, format!("ours stream=51 {addresses}\n"));
    }
    // A scale that is left out is 1, which is put on the device once.
    let unscaled = "ours stream=0 c000 10000000000 f000 0";
    assert_eq!(run(&user, "set_17=0 fp8 fp8").stdout, format!("wait stream=0\n{unscaled}\n{unscaled}\n"));
}

#[test]
fn eight_bit_calls_that_are_not_fully_understood_are_forwarded() {
    let user = user();
    for (words, why) in [
        ("fp8_alpha", "an alpha"),
        ("fp8_beta", "a beta"),
        ("fp8=1c", "an 8-bit result"),
        ("int8=3", "mixture"),
        ("ld=210 fp8", "padded"),
        ("set_3=0 fp8", "along k"),
        ("pointer_mode=1 set_2=1 fp8", "on the device"),
        ("set_7=6 fp8", "another epilogue"),
        ("set_7=4 fp8=0", "another epilogue"),
        ("set_7=4 set_26=2 fp8", "another kind of bias"),
        ("set_20=e100 fp8", "scaled operands"),
        ("set_21=e100 fp8", "scaled operands"),
        ("set_31=2 set_32=2 fp8", "another kind of scales"),
        ("set_31=4 set_32=5 fp8", "another kind of scales"),
        ("set_31=3 set_32=3 set_17=0 fp8", "another kind of scales"),
        ("set_17=e004 fp8", "misaligned"),
        ("y=c008 fp8", "misaligned"),
        ("major=8 fp8", "this GPU has no FP8"),
        ("set_41=8 fp8", "own bits"),
    ] {
        let ran = user.shell(&format!("kernsmith run --explain -- ./load ./calls.so -- {words}")).expect(0);
        assert_eq!(ran.says("0 calls served, 1 forwarded").says(why).stdout, "cublas stream=0\n", "{words}");
    }
}

#[test]
fn on_a_gpu_eight_bit_products_give_the_answers_of_cublaslt() {
    let is_hopper = |gpu: &Device| matches!(gpu.hardware, Hardware::Cuda(spec) if spec.capability == 90);
    match cuda::devices(None) {
        Err(why) => writeln!(io::stderr(), "skipped: {why}").unwrap(),
        Ok(gpus) if !gpus.first().is_some_and(is_hopper) => writeln!(io::stderr(), "skipped: it needs Hopper").unwrap(),
        Ok(_) => {
            let build = "nvcc -O2 -std=c++17 $PROGRAMS/eight_bits.cpp -lcublasLt -o eight_bits";
            User::new().shell(&format!("{build} && sh $PROGRAMS/eight_bits.sh ./eight_bits")).expect(0);
        }
    }
}

#[test]
fn on_a_gpu_levels_1_and_2_give_the_answers_of_cublas() {
    if let Err(why) = cuda::devices(None) {
        return writeln!(io::stderr(), "skipped: {why}").unwrap();
    }
    let build = "nvcc -O2 -std=c++17 $PROGRAMS/on_gpu.cpp -lcublas -ldl -o on_gpu";
    User::new().shell(&format!("{build} && sh $PROGRAMS/on_gpu.sh ./on_gpu")).expect(0);
}

#[test]
fn on_a_gpu_pytorch_gets_equal_bits_from_equal_calls() {
    if let Err(why) = cuda::devices(None) {
        return writeln!(io::stderr(), "skipped: {why}").unwrap();
    }
    User::new().shell("sh $PROGRAMS/equal_bits.sh $PROGRAMS/equal_bits.py").expect(0);
}
