//! What a run leaves on record: receipts, later checks, failures, and the recipe as it was used.

mod failures;
mod receipt;
mod recipe;

pub use failures::note_failures;
pub use receipt::{add_verification, draft_receipt, record_verification, step_time};
pub use recipe::recipe_as_used;
