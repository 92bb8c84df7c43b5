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

fn main() -> std::io::Result<()> {
    // MPI's calls reach them only if the program exports them. GNU ld has had a flag for a single
    // symbol only since 2.35, and RHEL 8 has 2.30.
    let folder = std::env::var_os("OUT_DIR").ok_or(std::io::ErrorKind::NotFound)?;
    let list = std::path::Path::new(&folder).join("watched.list");
    std::fs::write(&list, format!("{{ {}; }};\n", WATCHED.join("; ")))?;
    // `-Wl,` would split the path at a comma.
    println!("cargo::rustc-link-arg-bins=-Xlinker");
    println!(
        "cargo::rustc-link-arg-bins=--dynamic-list={}",
        list.display()
    );
    println!("cargo::rerun-if-changed=src");
    Ok(())
}
