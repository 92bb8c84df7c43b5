//! Undoing what the allocator does to all that rbuild starts.

/// To keep its own memory small, mimalloc turns transparent huge pages off for the process before `main`.
/// Every child would inherit that, and so benchmarks would run more slowly than in a user's shell.
#[allow(unsafe_code, reason = "std has no prctl")]
pub fn allow_huge_pages() {
    let parent = std::os::unix::process::parent_id();
    let status = std::fs::read_to_string(format!("/proc/{parent}/status")).unwrap_or_default();
    if !status.contains("THP_enabled:\t0") {
        // SAFETY: this call takes no pointer, and changes only the calling process.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 0_u64, 0_u64, 0_u64, 0_u64) };
    }
}
