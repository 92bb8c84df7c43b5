//! Libraries for windows, rendering and images.

mod mesa;
mod opencv;
mod qt;

use rbuild_easyblocks::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    registry
        .with::<mesa::Mesa>("eb.EB_Mesa")
        .with::<opencv::OpenCv>("eb.EB_OpenCV")
        .with::<qt::Qt>("eb.EB_Qt")
}
