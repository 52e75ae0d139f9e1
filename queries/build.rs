fn main() {
    // Cargo would not otherwise notice a new file.
    println!("cargo::rerun-if-changed=tuningfork");
}
