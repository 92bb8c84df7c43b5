//! Who writes an install's module: rbuild, or the tool that built the package.

use std::path::Path;

use rbuild_model::environment::Edit;
use rbuild_model::error::Result;
use rbuild_model::receipt::{CheckResult, Receipt};

use super::Outcome;
use super::work::Work;
use crate::publish::{self, Form, generation};

/// [`super::make::author_of`] gives the one for an install.
pub trait Author {
    /// Gives the receipt the modules that it still lacks. Returns the checks of those.
    fn complete_modules(&self, work: &Work, receipt: &mut Receipt) -> Result<Vec<CheckResult>>;

    /// Takes into the receipt what today's recipe says about the module.
    fn renew_module(&self, work: &Work, receipt: &mut Receipt, outcome: &mut Outcome)
    -> Result<()>;

    /// Makes the receipt of a rebuild name the install's path in place of its own prefix.
    fn move_to_install_path(&self, work: &Work, receipt: &mut Receipt) -> Result<()>;

    /// The author's own check of a published install, if it has one besides rbuild's.
    fn check_again(&self, _work: &Work) -> Option<CheckResult> {
        None
    }
}

pub struct Rbuild;

impl Author for Rbuild {
    fn complete_modules(&self, work: &Work, receipt: &mut Receipt) -> Result<Vec<CheckResult>> {
        render_modules(work, receipt)?;
        Ok(work.subject(receipt).load_modules())
    }

    fn renew_module(&self, work: &Work, receipt: &mut Receipt, _: &mut Outcome) -> Result<()> {
        // Only what no build depends on. The rest stays as it was built.
        let current = work.instructions.spec;
        receipt.spec.description.clone_from(&current.description);
        receipt.spec.homepage.clone_from(&current.homepage);
        receipt.spec.moduleclass.clone_from(&current.moduleclass);
        receipt.spec.module.clone_from(&current.module);
        receipt.spec.consultation.clone_from(&current.consultation);
        receipt.spec.sanity.clone_from(&current.sanity);
        receipt.environment = module_edits(work, receipt, &work.instructions.prefix)?;
        Ok(())
    }

    fn move_to_install_path(&self, work: &Work, receipt: &mut Receipt) -> Result<()> {
        let published = Work::new(work.run, work.id, None)?;
        receipt.environment = module_edits(&published, receipt, &work.instructions.prefix)?;
        render_modules(&published, receipt)
    }
}

fn render_modules(work: &Work, receipt: &mut Receipt) -> Result<()> {
    let provided = |dependency| work.run.provided(dependency);
    receipt.modules = publish::modules_of(&work.instructions, receipt, Form::Loading(&provided))?;
    Ok(())
}

/// Makes the modules of a receipt that names the install's path what users are to get. Until now
/// they have loaded the dependencies even for a view, which the checks and a group's builds cannot use yet.
pub fn finish_modules(work: &Work, receipt: &mut Receipt) -> Result<()> {
    if receipt.spec.module.view {
        let published = Work::new(work.run, work.id, None)?;
        receipt.modules = publish::modules_of(&published.instructions, receipt, Form::View)?;
    }
    generation::assign(work.plan.tree, receipt);
    Ok(())
}

/// What loading the module does, with the variables that tell a moved install where it is.
pub fn module_edits(work: &Work, receipt: &Receipt, files_at: &Path) -> Result<Vec<Edit>> {
    let mut edits = work.instructions.module_edits(&receipt.spec, files_at)?;
    if receipt
        .restored
        .as_ref()
        .is_some_and(|restored| restored.keeps_old_prefix)
    {
        let prefix = work.instructions.prefix.to_string_lossy();
        let names = receipt.spec.relocation.prefix_variables.iter();
        edits.extend(names.map(|name| Edit::set(&**name, &*prefix)));
    }
    Ok(edits)
}

/// Replaces one path with another in the receipt's modules, and in what loading them does.
pub fn move_modules(receipt: &mut Receipt, from: &Path, to: &Path) {
    for module in &mut receipt.modules {
        module.text = module
            .text
            .replace(&*from.to_string_lossy(), &to.to_string_lossy());
    }
    for edit in &mut receipt.environment {
        *edit = edit.moved(from, to);
    }
}
