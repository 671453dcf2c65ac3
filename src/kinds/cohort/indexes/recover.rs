//! Putting right what an interrupted refresh left.

use redis::cmd;

use super::{Direction, Indexes, MEND};
use crate::{
    api::Problem,
    kinds::cohort::list::Chunk,
    store::{lease::FencedScript, redis::WhenFull},
};

static DISCARD: FencedScript = FencedScript::new(WhenFull::Run, include_str!("discard.lua"));

impl Indexes<'_> {
    /// Makes the reverse index agree with the live set again, whichever version was being loaded.
    pub async fn finish_interrupted(&self) -> Result<(), Problem> {
        self.discard(&[&self.keys.staged, &self.keys.retired]).await?;
        self.log_swapped().await?;
        let intents = self.keys.intents.as_bytes();
        let mut any_intent = cmd("HRANDFIELD");
        any_intent.arg(intents).arg(1).arg("WITHVALUES");
        while let Some((name, bytes)) =
            self.redis().query::<Vec<(String, Vec<u8>)>>(intents, &any_intent).await?.pop()
        {
            self.reconcile(&Chunk::from_bytes(bytes).members()).await?;
            self.set_intent(&name, None).await?;
        }
        Ok(())
    }

    /// Makes the reverse entry of each of `members` agree with the live set.
    pub async fn reconcile(&self, members: &[&[u8]]) -> Result<(), Problem> {
        let live = self.are_live(members).await?;
        for (direction, wanted) in [(Direction::Out, false), (Direction::In, true)] {
            let those = members.iter().zip(&live).filter(|(_, live)| **live == wanted);
            let those: Vec<_> = those.map(|(member, _)| *member).collect();
            self.write_reverse(&MEND, direction, &those).await?;
        }
        Ok(())
    }

    /// Whether each of `members` is in the live set.
    pub async fn are_live(&self, members: &[&[u8]]) -> Result<Vec<bool>, Problem> {
        let set = self.keys.set.as_bytes();
        self.redis().query(set, cmd("SMISMEMBER").arg(set).arg(members)).await
    }

    pub(super) async fn discard(&self, keys: &[&String; 2]) -> Result<(), Problem> {
        self.lease.write(&DISCARD, &keys.map(String::as_bytes), None::<u8>).await
    }
}
