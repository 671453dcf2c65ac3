//! Asking whether the user may run commands. Scripts do not roll back, so one that met a missing
//! permission halfway would leave its first half done.

use super::{Redis, Script, WhenFull};
use crate::api::Problem;

static CHECK: Script = Script::new(WhenFull::Run, "", include_str!("permissions.lua"));

impl Redis {
    /// Fails unless the user may run `calls`, each a command with sample arguments, on `key` in the
    /// place of `KEY`. It runs none of them.
    pub async fn check_permissions(&self, key: &str, calls: &[&str]) -> Result<(), Problem> {
        CHECK.run(self, &[key.as_bytes()], calls).await
    }
}
