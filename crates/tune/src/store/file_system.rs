//! Whether a file is on a disk of this machine alone.

use std::path::Path;

/// A write-ahead log is indexed in shared memory, which two machines cannot share. So only file systems known to be
/// local count, and every unknown one is taken to be a network's.
#[cfg(target_os = "linux")]
pub(super) fn is_local(path: &Path) -> bool {
    // The magic numbers of ext2 to ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs.
    const LOCAL: [u32; 7] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0x2FC1_2FC1, 0x0102_1994, 0x794C_7630];

    rustix::fs::statfs(path).is_ok_and(|facts| LOCAL.contains(&(facts.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_local(_path: &Path) -> bool {
    false
}
