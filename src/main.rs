fn main() -> std::process::ExitCode {
    klamm::main()
}
