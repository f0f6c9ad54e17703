//! Problems and configurations as users write them.

use kernsmith_core::conformance::Suite;
use kernsmith_core::problem::parse_count;
use kernsmith_core::{Config, DType, DeviceKind, Problem, Space};

fn problem(text: &str) -> Problem {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn error(text: &str) -> String {
    text.parse::<Problem>().unwrap_err().to_string()
}

fn same_work(one: &str, other: &str) -> bool {
    problem(one).canonical(DeviceKind::Cuda) == problem(other).canonical(DeviceKind::Cuda)
}

#[test]
fn what_is_printed_parses_back() {
    let suite = Suite { seed: 0, cases: 2000, dtypes: DType::ALL.to_vec(), max_size: 100 };
    for case in suite.cases_of(kernsmith_core::Gemm::GROUP, &|problem| problem, &|_| Space::default()) {
        assert_eq!(problem(&case.problem.to_string()), case.problem);
        let canonical = case.problem.canonical(DeviceKind::Cpu);
        assert_eq!(problem(&canonical.to_string()), canonical);
        assert_eq!(canonical.canonical(DeviceKind::Cpu), canonical);
        assert_eq!((canonical.flops(), canonical.bytes()), (case.problem.flops(), case.problem.bytes()));
    }
}

#[test]
fn level_3_and_lapack_parse_back_and_refuse_what_they_do_not_take() {
    let suite = Suite { seed: 0, cases: 600, dtypes: DType::ALL.to_vec(), max_size: 100 };
    for case in
        ["level3", "complex", "lapack"].into_iter().flat_map(|it| suite.cases_of(it, &|it| it, &|_| Space::default()))
    {
        for spelling in [case.problem.canonical(DeviceKind::Cpu), case.problem] {
            assert_eq!(problem(&spelling.to_string()), spelling);
        }
    }
    assert_eq!(problem("trsm:3x5,order=col,uplo=upper,diag=unit").to_string(), "trsm:5x3,side=R,diag=U");
    assert_eq!(problem("syrk:3x5,order=col,lda=4").to_string(), "syrk:3x5,uplo=U,trans=T,lda=4");
    assert_eq!(problem("zgemm:3x5x2,order=col,trans=cn,lda=4").to_string(), "zgemm:5x3x2,trans=NC,ldb=4");
    assert_eq!(error("cherk:4x4,trans=T"), r#"field `trans`: expected N or C, found "T""#);
    assert_eq!(error("potrf:4,dtype=f16"), r#"field `dtype`: expected f32 or f64, found "f16""#);
    assert_eq!(error("gesv:4"), r#"field `sizes`: expected NxNRHS, found "4""#);
    for (text, key) in [("syrk:4x4,side=R", "side"), ("getrf:4x4,uplo=U", "uplo"), ("trsm:4x9,ldb=8", "ldb")] {
        assert!(error(text).starts_with(&format!("field `{key}`")), "{text}");
    }
}

#[test]
fn defaults_are_not_printed() {
    let text = "GEMM: 128 x 768 x 3072, dtype=BFloat16, order=row, transb=true, lda=3072, batch=1, beta=0";
    assert_eq!(problem(text).to_string(), "gemm:128x768x3072,dtype=bf16,trans=NT");
}

#[test]
fn twins_and_vectors_are_one_problem() {
    assert!(same_work("gemm:3x5x7,trans=NT,lda=9", "gemm:5x3x7,order=col,trans=TN,ldb=9"));
    assert!(same_work("gemm:1x5x7,trans=TN", "gemm:1x5x7,lda=100"));
    assert!(!same_work("gemm:1x5x7,trans=TN,lda=2", "gemm:1x5x7"));
    assert!(!same_work("gemm:3x5x7", "gemm:3x5x7,order=col"));
}

#[test]
fn geometries_are_products() {
    let geometry = "tC0_tA0_tB1_colMaj1_m3_n5_k7_lda4_ldb5_ldc3_ws10_f64";
    assert_eq!(problem(geometry).to_string(), "gemm:3x5x7,dtype=f64,order=col,trans=NT,lda=4,ws=10");
    assert!(same_work(geometry, "gemm:3x5x7,dtype=f64,order=col,trans=NT,lda=4"));
    let transposed_c = "tC1_tA0_tB0_colMaj1_m3_n5_k7_lda3_ldb7_ldc5_ws0_f32";
    assert_eq!(problem(transposed_c).to_string(), "gemm:3x5x7,trans=TT,ws=0");
}

#[test]
fn errors_name_the_field_and_what_was_expected() {
    assert_eq!(error("gemm:4x4"), r#"field `sizes`: expected MxNxK, found "4x4""#);
    assert_eq!(error("gemm:4x-1x4"), r#"field `n`: expected a whole number, 0 or more, found "-1""#);
    assert_eq!(error("gemm:4x4x9,lda=8"), r#"field `lda`: expected at least 9, found "8""#);
    assert_eq!(error("gemm:4x4x4,dtype=int8"), r#"field `dtype`: expected f16, bf16, f32 or f64, found "int8""#);
    for huge in ["gemm:0x1099511627776x0", "dot:1099511627776", "expr:0x1099511627776,y=x"] {
        assert_eq!(error(huge), r#"field `n`: expected a size below 2^40, found "1099511627776""#);
    }
    assert!(error("gemm:4x4x4,colour=red").starts_with("field `colour`"));
    assert!(error("gemm:4x4x4,batch=2,stride_c=3").contains("overlap"));
    assert!(error("tC0_tA0_tB1_colMaj1_m3_n5_k7_lda4_ldb5_ldc3_f64").starts_with("field `ws`"));
}

#[test]
fn counts_are_read_as_people_write_them() {
    for text in ["4096", " +4096 ", "4096.0", "4096,00", "4,096", "4 096", "4_096", "4,096.0", "4.096e3"] {
        assert_eq!(parse_count(text), Ok(4096), "{text}");
    }
    for text in ["", "4.096", "1.000", "40,96", "4096.5", "-1", "1e30", "nan", "99999999999999999999"] {
        assert!(parse_count(text).is_err(), "{text}");
    }
}

#[test]
fn a_configuration_parses_back() {
    let config = Config::new("flags").with("-Wl,--x=y", "a,b%2C").with("level", 3).with("name", "007");
    assert_eq!(config.to_string().parse(), Ok(config));
}
