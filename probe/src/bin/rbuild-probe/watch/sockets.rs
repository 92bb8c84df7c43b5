//! The bytes that reach this process over TCP, which shows that transport under any MPI.

use std::fs;

/// Where `struct tcp_info` has `tcpi_bytes_received`, in 64-bit words.
const BYTES_RECEIVED: usize = 16;

/// Over all of its open sockets.
pub fn tcp_bytes_received() -> u64 {
    let entries = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let received = |descriptor: i32| {
        let mut info = [0_u64; BYTES_RECEIVED + 1];
        let mut size = size_of_val(&info) as libc::socklen_t;
        // SAFETY: the call writes at most `size` bytes, and fails on anything but a TCP socket.
        unsafe {
            libc::getsockopt(
                descriptor,
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                info.as_mut_ptr().cast(),
                &mut size,
            )
        };
        info[BYTES_RECEIVED]
    };
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .map(received)
        .sum()
}
