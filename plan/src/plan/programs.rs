//! The checks that compile and run one of a recipe's `sanity.programs`.

use rbuild_easyblocks::{Check, Context, Evidence, Gpu, word};
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{Language, Program};

const NEEDS_MPI: &str = r#": "${MPIRUN:?this check needs MPI among the dependencies}""#;

/// Shell text. `None` for a language that is not compiled.
fn compiler(language: Language, has_mpi: bool, context: &Context) -> Option<String> {
    let of_toolchain = |variable: &str| format!("${}{variable}", if has_mpi { "MPI" } else { "" });
    let with_each = |command: &str, targets: &[String], flag: fn(&String) -> String| {
        targets
            .iter()
            .fold(command.to_owned(), |text, target| text + &flag(target))
    };
    Some(match language {
        Language::C => of_toolchain("CC"),
        Language::Cxx => of_toolchain("CXX"),
        Language::Fortran => of_toolchain("FC"),
        Language::Hip => with_each("hipcc", &context.amdgcn_capabilities, |target| {
            format!(" --offload-arch={target}")
        }),
        Language::Cuda => with_each("nvcc", &context.cuda_compute_capabilities, |target| {
            format!(
                " -gencode=arch=compute_{0},code=sm_{0}",
                target.replace('.', "")
            )
        }),
        Language::Python | Language::Shell => return None,
    })
}

pub(super) fn checks(program: &Program, context: &Context, bindings: &Bindings) -> Vec<Check> {
    let words = |all: &[String]| {
        String::from_iter(
            all.iter()
                .map(|one| format!(" {}", word(&bindings.text(one)))),
        )
    };
    let title = format!("{}{}", program.file_name(), words(&program.arguments));
    let name = format!("command.{title}");
    let language = match program.language() {
        Ok(language) => language,
        Err(problem) => return vec![Check::new(name, Evidence::Unavailable(problem))],
    };
    let source = word(&format!("./{}", program.file_name()));
    let mut lines = vec![format!("printf %s {} > {source}", word(&program.text))];
    lines.extend(program.mpi.then(|| NEEDS_MPI.into()));
    let compiler = compiler(language, program.mpi, context);
    lines.extend(
        compiler
            .iter()
            .map(|compiler| format!("{compiler} {source}{} -o program", words(&program.flags))),
    );
    let compiles = Check::prints(&format!("command.compile {title}"), &lines.join("\n"), "");

    let launcher = if program.mpi { "$MPIRUN " } else { "" };
    let command = match language {
        Language::Python => format!("python3 {source}"),
        Language::Shell => format!("bash -e {source}"),
        _ => "./program".into(),
    };
    lines.push(format!("{launcher}{command}{}", words(&program.arguments)));
    let mut runs = Check::prints(&name, &lines.join("\n"), "");
    if !program.device {
        return vec![runs];
    }
    runs.device = Gpu::of(context).next();
    if runs.device.is_none() {
        runs.evidence =
            Evidence::Unavailable("it needs a GPU, and the package is built for none".into());
    }
    compiler
        .map(|_| compiles)
        .into_iter()
        .chain([runs])
        .collect()
}
