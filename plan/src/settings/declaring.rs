//! How one declaration becomes a flag, a variable, a key of the settings files, and a field of the
//! settings that every stage reads.

use std::any::Any;
use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};

/// Makes the types `Layer` and `Settings` from a list of settings.
///
/// - `name: T;` is `T::default()` where nobody gives it.
/// - `name: T => U = expression;` is given as a `T`, and stages read it as a `U`. In the expression
///   `name` is the `Option<T>` that was given, and earlier settings have their final values.
/// - The strongest layer's value counts, unless the declaration ends in `, merged by function`.
/// - A relative `PathBuf`, alone or in a list, is taken from the folder of its settings file.
///
/// `tables` are only in files, and add up over them. `derived` are fields that no user gives.
macro_rules! declare_settings {
    (
        whole $whole:ident;
        settings {$(
            $(#[$attribute:meta])*
            $name:ident: $given:ty $(=> $used:ty = $value:expr)? $(, merged by $merge:path)?;
        )*}
        tables {$($table:ident: $entries:ty;)*}
        derived {$($(#[$doc:meta])* $derived:ident: $type:ty = $derivation:expr;)*}
    ) => {
        /// What one source of settings says.
        #[derive(Debug, Default, Clone, clap::Args, serde::Serialize, serde::Deserialize)]
        #[command(about = None, long_about = None, next_help_heading = "Settings")]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct Layer {
            $($(#[$attribute])* pub $name: Option<$given>,)*
            $(#[arg(skip)] pub $table: $entries,)*
        }

        /// The sum of all layers, with the defaults filled in. Every path is absolute.
        #[derive(Debug, Clone)]
        pub struct Settings {
            $(pub $name: declare_settings!(@first $({$used})? {$given}),)*
            $(pub $table: $entries,)*
            $($(#[$doc])* pub $derived: $type,)*
        }

        impl Layer {
            /// Each setting from this layer, or else from the weaker one.
            pub fn over(self, weaker: Self) -> Self {
                Self {
                    $($name: declare_settings!(@first $({$merge})? {Option::or})(self.$name, weaker.$name),)*
                    $($table: weaker.$table.into_iter().chain(self.$table).collect(),)*
                }
            }

            pub(super) fn change_plain_paths(&mut self, change: &dyn Fn(&Path) -> PathBuf) {
                $(super::declaring::change_paths(&mut self.$name, change);)*
            }
        }

        impl Settings {
            pub fn from_layer($whole: Layer) -> Result<Self> {
                let Layer { $($name,)* $($table,)* } = $whole.clone();
                $(let $name: declare_settings!(@first $({$used})? {$given}) =
                    declare_settings!(@first $({$value})? {$name.unwrap_or_default()});)*
                $(let $derived: $type = $derivation;)*
                Ok(Self { $($name,)* $($table,)* $($derived,)* })
            }
        }
    };
    (@first {$($first:tt)*} $($others:tt)*) => { $($first)* };
}
pub(super) use declare_settings;

/// Passes a setting through `change`, if it is a path or a list of paths.
pub(super) fn change_paths(setting: &mut dyn Any, change: &dyn Fn(&Path) -> PathBuf) {
    if let Some(Some(path)) = setting.downcast_mut::<Option<PathBuf>>() {
        *path = change(path);
    } else if let Some(Some(paths)) = setting.downcast_mut::<Option<Vec<PathBuf>>>() {
        paths.retain(|path| !path.as_os_str().is_empty());
        paths.iter_mut().for_each(|path| *path = change(path));
    }
}

/// The kinds of flags that are settings too. Each also has a variable, such as `RBUILD_PREFIX`.
pub(super) trait Setting: Sized {
    fn setting(self, value_name: &'static str) -> Self;
    fn list(self, value_name: &'static str) -> Self;
    fn paths(self) -> Self;
    fn switch(self) -> Self;
}

impl Setting for clap::Arg {
    fn setting(self, value_name: &'static str) -> Self {
        let variable = format!("RBUILD_{}", self.get_id().as_str().to_uppercase());
        self.global(true).env(variable).value_name(value_name)
    }

    fn list(self, value_name: &'static str) -> Self {
        self.setting(value_name).value_delimiter(',')
    }

    /// Lets `A:` and `:A` through, as in a list that was joined from unset variables.
    fn paths(self) -> Self {
        let entry = OsStringValueParser::new().map(PathBuf::from);
        self.setting("A:B").value_delimiter(':').value_parser(entry)
    }

    fn switch(self) -> Self {
        let flag = self.setting("BOOL").num_args(0..=1).require_equals(true);
        flag.default_missing_value("true")
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
    }
}
