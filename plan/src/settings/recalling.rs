//! The settings that shape an install. An install remembers those that it got from flags or variables.

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Flags;
use serde_json::{Value, json};

use super::{Layer, Settings};

macro_rules! shaping_settings {
    ($($name:ident)*) => {
        impl Layer {
            pub(super) fn shaping_flags(&self) -> Flags {
                let all = [$((stringify!($name), json!(self.$name)),)*];
                let given = all.into_iter().filter(|(_, value)| !value.is_null());
                given.map(|(name, value)| (name.replace('_', "-"), value)).collect()
            }
        }

        impl Settings {
            fn take_shaping_settings(&mut self, other: Self) {
                $(self.$name = other.$name;)*
                self.sharing = other.sharing;
                self.layer = other.layer;
            }
        }
    };
}

shaping_settings! {
    optarch amdgcn_capabilities cuda_compute_capabilities fabric
    filter_deps system_path system_libraries keep_env hooks easybuild_options accept_eula_for ignore_osdeps
    filter_env_vars modules_header modules_footer
    licence_group group umask read_only_installdir set_gid_bit sticky_bit
}

impl Settings {
    /// These settings with the `earlier` flags that are not given again now. `None` if there are no such flags.
    pub fn recalling(&self, earlier: &Flags) -> Result<Option<Self>> {
        let mut recalled = earlier.clone();
        recalled.retain(|name, _| !self.flags.contains_key(name));
        if recalled.is_empty() {
            return Ok(None);
        }
        let mut layer: Layer =
            serde_json::from_value(Value::from_iter(recalled.clone())).map_err(|cause| {
                Error::failure(format!("its recorded flags cannot be read: {cause}"))
            })?;
        // These add up over the layers, and a settings file may have gained some of them since.
        if let Some(options) = &mut layer.easybuild_options {
            options.retain(|option| !self.easybuild_options.contains(option));
        }
        let mut settings = self.clone();
        settings.take_shaping_settings(Self::from_layer(layer.over(self.layer.clone()))?);
        settings.flags.extend(recalled);
        Ok(Some(settings))
    }
}
