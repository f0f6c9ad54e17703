//! Why a call is served by one of our kernels, or is not.

use serde::{Deserialize, Serialize};

/// Where a served kernel's configuration comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// It won on this problem.
    Tuned,
    /// The predictor chose it, or has verified it as the default.
    Predicted,
    /// It is the back end's first guess.
    Default,
}

impl Origin {
    /// Its name in results.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tuned => "tuned",
            Self::Predicted => "predicted",
            Self::Default => "default",
        }
    }
}

/// Why a call was left to the host's library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// There is no usable plan file, or it has nothing for the device.
    NoPlans,
    /// The plan was made by other software.
    Stale,
    /// The problem has no plan, and no kernel is predicted to win.
    Untuned,
    /// The host's library took no part in the race.
    NotRaced,
    /// The host's library won the race, or drew.
    VendorFaster,
    /// The plan's scratch memory could not be had.
    NoScratch,
    /// The driver refused the kernel.
    Failed,
    /// The program asked for its library's own bits, or for bits that do not depend on the batch.
    OwnBits,
    /// The kernel that won uses more threads than the caller may.
    Threads,
    /// The caller has floating-point traps enabled. Where one comes depends on the order of the arithmetic.
    Traps,
    /// The call met a NaN or an overflow, and libraries differ in what they then return and raise.
    NotFinite,
}

impl Reason {
    /// A few words for the user.
    pub const fn text(self) -> &'static str {
        match self {
            Self::NoPlans => "no plans for the device",
            Self::Stale => "stale plan",
            Self::Untuned => "not tuned",
            Self::NotRaced => "tuned against another library",
            Self::VendorFaster => "the vendor is as fast",
            Self::NoScratch => "no room for scratch",
            Self::Failed => "the driver refused the kernel",
            Self::OwnBits => "the program asked for its library's own bits",
            Self::Threads => "the kernel needs more threads",
            Self::Traps => "floating-point traps are on",
            Self::NotFinite => "a NaN or an overflow",
        }
    }
}
