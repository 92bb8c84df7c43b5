//! The keys that go from a recipe or a variant to the spec as they are.

/// Adds the keys to a struct, or moves them from a file into a `Spec`. So a new one is one entry.
macro_rules! with_plain_keys {
    (@[$($(#[$doc:meta])* $key:ident: $type:ty,)*] $(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($fields)*
            $($(#[$doc])* #[serde(default)] pub $key: $type,)*
        }
    };
    (@[$($(#[$doc:meta])* $key:ident: $type:ty,)*] $file:ident => Spec { $($fields:tt)* }) => {
        Spec { $($key: $file.$key,)* $($fields)* }
    };
    ($($input:tt)*) => {
        with_plain_keys! { @[
            /// An SPDX expression, such as `BSD-3-Clause`.
            #[serde(alias = "license", skip_serializing_if = "Option::is_none")]
            licence: Option<String>,
            /// Why nobody should start to use it. A dependency takes it only if nothing else fits.
            #[serde(skip_serializing_if = "Option::is_none")]
            deprecated: Option<String>,
            /// Why it cannot be built. This belongs in a `[[when]]` that names the case.
            #[serde(skip_serializing_if = "Option::is_none")]
            conflict: Option<String>,
            /// AMD GPU targets, such as `gfx90a`, unless the settings name some.
            amdgcn_capabilities: Vec<AmdTarget>,
            /// NVIDIA GPU targets, such as `9.0`, unless the settings name some.
            cuda_compute_capabilities: Vec<CudaTarget>,
            build: BuildSettings,
            sanity: Sanity,
            module: ModuleSettings,
            /// Packages that the host must have. Each entry lists the names of one.
            os_dependencies: Vec<Vec<String>>,
            /// Said when the package is built.
            notes: Vec<String>,
            relocation: Relocation,
            /// What `rbuild bench` runs.
            benchmarks: BTreeMap<Name, Benchmark>,
        ] $($input)* }
    };
}
pub(crate) use with_plain_keys;
