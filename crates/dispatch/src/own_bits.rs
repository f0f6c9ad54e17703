//! The ways in which a program's environment asks for its libraries' own bits, or for bits that do not depend on the batch.

use std::env;
use std::sync::LazyLock;

/// PyTorch's least default workspace. A smaller one is how programs keep cuBLAS from splitting a sum.
const ORDINARY_WORKSPACE_KIB: u64 = 1024;
/// Of the two settings that cuBLAS's manual gives for reproducible results, the one that is not small.
const REPRODUCIBLE_CONFIG: &str = ":4096:8";

/// Whether it asks so of every call on a GPU.
pub fn is_asked_of_gpu() -> bool {
    static IS_ASKED: LazyLock<bool> = LazyLock::new(|| {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let is_small = |kib: u64| kib < ORDINARY_WORKSPACE_KIB;
        variable("CUBLAS_BATCH_INVARIANCE_FLAGS").is_some_and(|flags| flags != "0")
            || variable("CUBLASLT_WORKSPACE_SIZE").is_some_and(|kib| kib.trim().parse().is_ok_and(is_small))
            || variable("CUBLAS_WORKSPACE_CONFIG")
                .is_some_and(|config| config == REPRODUCIBLE_CONFIG || workspace_kib(&config).is_some_and(is_small))
    });
    *IS_ASKED
}

/// The sum over the pairs `:SIZE:COUNT` of a `CUBLAS_WORKSPACE_CONFIG`.
fn workspace_kib(config: &str) -> Option<u64> {
    let numbers: Vec<u64> =
        config.split(':').skip(1).map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
    numbers.as_chunks().0.iter().map(|&[size, count]| size.saturating_mul(count)).reduce(u64::saturating_add)
}

/// Whether it asks so of MKL.
pub fn is_asked_of_mkl() -> bool {
    env::var("MKL_CBWR").is_ok_and(|mode| !["", "OFF", "BRANCH_OFF"].contains(&mode.trim()))
}
