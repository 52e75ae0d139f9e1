fn main() -> std::process::ExitCode {
    tine::main()
}
