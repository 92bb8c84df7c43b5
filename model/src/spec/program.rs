//! A program that a check compiles and runs. The doc comments become the JSON Schema's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::InnerPath;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// Its source, beside the recipe. The ending tells the language.
    pub file: InnerPath,
    /// What that file holds. rbuild fills this in, so that an install can be checked without the file.
    #[serde(default)]
    pub text: String,
    /// Arguments for the compiler, such as `-lhdf5`.
    #[serde(default)]
    pub flags: Vec<String>,
    /// Arguments for the program.
    #[serde(default)]
    pub arguments: Vec<String>,
    /// Compile it with the MPI, and run it on two ranks.
    #[serde(default)]
    pub mpi: bool,
    /// It needs a GPU. On a host without one it is only compiled.
    #[serde(default)]
    pub device: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
    Hip,
    Cuda,
    Python,
    Shell,
}

impl Program {
    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or(&self.file)
    }

    pub fn language(&self) -> Result<Language, String> {
        let ending = self
            .file
            .rsplit_once('.')
            .map(|(_, ending)| ending.to_lowercase());
        match ending.as_deref().unwrap_or_default() {
            "c" => Ok(Language::C),
            "cpp" | "cc" | "cxx" => Ok(Language::Cxx),
            "f90" | "f" => Ok(Language::Fortran),
            "hip" | "cu" if self.mpi => Err("no MPI has a wrapper for the compilers of GPUs; write a `.sh` program that calls both".into()),
            "hip" => Ok(Language::Hip),
            "cu" => Ok(Language::Cuda),
            "py" => Ok(Language::Python),
            "sh" => Ok(Language::Shell),
            _ => Err("a program's name ends in .c, .cpp, .f90, .hip, .cu, .py or .sh".into()),
        }
    }
}
