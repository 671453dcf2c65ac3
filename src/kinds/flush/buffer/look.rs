//! Reading a buffer's state, which takes no lease.

use std::collections::HashMap;

use crate::{
    api::{Problem, Reason},
    kinds::flush::{context::Context, ledger::Ledger},
    store::redis::{Script, WhenFull},
};

static LOOK: Script = Script::new(WhenFull::Run, "", include_str!("look.lua"));

/// A buffer as of one instant.
pub struct Look {
    /// The state of the segment.
    pub ledger: Ledger,
    /// The rows in the producers' list.
    pub unsealed: u64,
    /// The rows in the dead letters.
    pub dead: u64,
    pub(super) revision: u64,
    /// If the segment is not as the ledger says: its length, and what to tell a person.
    pub(super) altered: Option<(u64, String)>,
}

impl Look {
    /// Reads the buffer, whoever owns it.
    pub async fn at(context: &Context) -> Result<Self, Problem> {
        let keys = &context.config.keys;
        let (fields, rows, unsealed, dead): (HashMap<String, String>, u64, _, _) =
            LOOK.run(&context.redis, &keys.all(), None::<u8>).await?;
        let number = |name| fields.get(name).and_then(|text| text.parse().ok()).unwrap_or(0);

        let ledger = fields.get("ledger").map(|json| serde_json::from_str(json)).transpose();
        let Some(ledger) = ledger.ok().filter(|_| number("format") <= 2) else {
            let message = format!("Key {:?} is from a later Weir. Upgrade Weir.", keys.record);
            return Err(Problem::new(Reason::FormatTooNew, message));
        };
        let (mut ledger, recorded): (Ledger, u64) = (ledger.unwrap_or_default(), number("rows"));
        ledger.grow_to(recorded);
        let altered = (rows != recorded).then(|| {
            let message = format!(
                "Key {:?} has {rows} rows where {recorded} were recorded: it or its ledger was evicted or written to. What it has is flushed as new, so rows may be lost or repeated.",
                keys.segment
            );
            (rows, message)
        });
        Ok(Self { ledger, unsealed, dead, revision: number("revision"), altered })
    }
}
