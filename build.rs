fn main() {
    // The folder is embedded whole, and cargo would not notice a new file in it.
    println!("cargo::rerun-if-changed=easyconfigs");
}
