/// The functions that `src/bin/rbuild-probe/watch` stands in front of.
const WATCHED: [&str; 7] = [
    "ucc_collective_finalize",
    "uct_iface_open",
    "uct_iface_close",
    "ucp_mem_map",
    "fi_fabric",
    "hsa_amd_ipc_memory_attach",
    "cuIpcOpenMemHandle_v2",
];

fn main() {
    // MPI's calls reach them only if the program exports them.
    for name in WATCHED {
        println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol={name}");
    }
    println!("cargo::rerun-if-changed=src");
}
