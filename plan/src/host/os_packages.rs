//! The packages of the operating system.

use rbuild_model::environment::Environment;

/// Whether the package is installed. As in EasyBuild, a program of that name counts too.
pub fn has_os_package(name: &str, environment: &Environment) -> bool {
    let output = |program: &str, args: &[&str]| {
        let output = environment
            .command(environment.which(program)?)
            .args(args)
            .arg(name)
            .output()
            .ok()?;
        output.status.success().then_some(output.stdout)
    };
    environment.which(name).is_some()
        || output("dpkg-query", &["-W", "-f", "${db:Status-Status}", "--"])
            .is_some_and(|state| state.starts_with(b"installed"))
        || output("rpm", &["-q", "--whatprovides", "--"]).is_some()
}
