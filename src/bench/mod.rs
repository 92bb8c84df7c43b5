//! Benchmarks of an installed package, run by `rbuild bench` on this host or by a batch job.
//!
//! A [`Revision`] first points a recipe at the commit to measure. [`Campaign::trials`] lists each
//! point of each benchmark, and `running` carries out one [`Trial`]. Its result, a [`Measured`], is
//! kept by `store`. From there `table`, [`scaling`], [`compare`] and the reports read it, and
//! [`likeness`] tells them which results belong together.

pub mod compare;
pub mod likeness;
mod revision;
mod running;
pub mod scaling;
mod statistics;
mod store;
mod table;
mod trials;

pub use revision::Revision;
pub use running::{Allocation, Awaited, note_unbuilt, run};
pub use store::{Measured, Series, read_all};
pub use table::{print_csv, print_failures, print_results};
pub use trials::{Campaign, Trial};
