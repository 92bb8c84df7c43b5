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
            /// Other names that this package stands in for. A run-time graph holds one provider of each.
            provides: BTreeSet<Name>,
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
