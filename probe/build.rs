fn main() {
    // Open MPI's calls reach the probe's counting wrapper only if the program exports it.
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=ucc_collective_post");
    println!("cargo::rerun-if-changed=src");
}
