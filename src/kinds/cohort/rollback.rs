//! `weir rollback`: works the version before out from the history, and publishes it like any other.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::{
    context::{Cohort, Context},
    guard::Objection,
    indexes::{Direction, Indexes, Logged},
    list::{Change, Digest, List, Members, Sorter, Workspace, patch},
    refresh::{Action, Outcome},
    run::{Publication, Run},
    source::MemberSink,
};
use crate::{
    api::{Problem, Reason, cohort_sync::Publish},
    engine::Claimant,
};

/// Undoes the cohort's last publication, unless that was a rollback itself.
pub async fn roll_back(
    context: &Arc<Context>,
    cohort: &Cohort,
    indexes: &Indexes<'_>,
    publish: Publish,
) -> Result<Outcome, Problem> {
    let claimant = Claimant { name: context.config.id.to_string(), take_over: None };
    if indexes.history.is_none() {
        return Err(refusal(
            "No history is kept. Set spec.history, and later publications can be undone",
        ));
    } else if indexes.record().await?.owner() != Some(&claimant.name) {
        return Err(refusal("This resource has published no cohort with this id. Check --cohort"));
    }
    let mut run = Run::begin(context, cohort, indexes, &claimant, None).await?;
    let record = &run.stored.record;
    let (undone, added, removed) = match record.undone().filter(|_| record.digest().is_some()) {
        Some(undone) => (undone, 0, 0),
        None => restore(&mut run, indexes, publish).await?,
    };
    let hold = Objection::undone().hold(&undone, indexes.record().await?.closed_id());
    run.end(Action::RolledBack { added, removed, hold }).await
}

/// Carries on a rollback that was cut off. If the history no longer allows that, the set stays as it
/// is until the source's version is approved, or the source gives another.
pub async fn finish_interrupted(
    mut run: Run<'_>,
    indexes: &Indexes<'_>,
    publish: Publish,
) -> Result<(), Problem> {
    match restore(&mut run, indexes, publish).await {
        Err(problem) if problem.reason == Reason::CommandRefused => {
            tracing::warn!(cohort = indexes.id, "a rollback cannot be finished: {problem}");
            Ok(())
        }
        restored => restored.map(drop),
    }
}

/// Returns the version that it undid, and how many members it added and removed.
async fn restore(
    run: &mut Run<'_>,
    indexes: &Indexes<'_>,
    publish: Publish,
) -> Result<(Digest, u64, u64), Problem> {
    let (undone, earlier) = run.stored.record.rollback().ok_or_else(|| {
        refusal(
            "No publication has changed it since spec.history was set or since its last rollback, so there is nothing to undo",
        )
    })?;
    let (current, workspace) = (run.stored.read_current().await?, run.stored.workspace.clone());
    let live = current.clone();
    let live = workspace.run(move |workspace| live.to_list(workspace)).await?;
    let restored = rewind(indexes, &workspace, live.clone(), &earlier).await?;
    if restored.digest != earlier {
        return Err(refusal(
            "The history no longer leads back to the version before: the publication is past history.retention or history.maxBytes, or something else changed the set. Have the source give that version again",
        ));
    }
    let wanted = Members::of(&workspace, restored);
    let change = run.stored.compare(&Members::of(&workspace, live), &wanted).await?;
    let (from, added, removed) = (current.into_digest(), change.added.count, change.removed.count);
    run.apply(Publication { from, wanted: &wanted, change, publish, undoes: Some(&undone) })
        .await?;
    run.close(wanted, None).await?;
    Ok((undone, added, removed))
}

/// Undoes the history on `live`, from its end back to where the version `earlier` was published.
async fn rewind(
    indexes: &Indexes<'_>,
    workspace: &Workspace,
    live: List,
    earlier: &Digest,
) -> Result<List, Problem> {
    let (entries, mut to_undo) = mpsc::channel(4);
    let read = async move {
        let (mut before, mut is_in_repair) = (None, false);
        loop {
            let page = indexes.read_history_back(&mut before).await?;
            if page.is_empty() {
                return Ok(());
            }
            for entry in page {
                match entry {
                    Logged::Published { digest, previous }
                        if digest == *earlier && digest != previous =>
                    {
                        return Ok(());
                    }
                    // A repair put back what something else had changed, which must not be undone.
                    Logged::Published { digest, previous } => is_in_repair = digest == previous,
                    Logged::Members(..) if is_in_repair => {}
                    Logged::Members(direction, members) => {
                        _ = entries.send((direction, members)).await
                    }
                }
            }
        }
    };
    // After a crash a member may have come and gone again, so each run of one direction is undone in turn.
    let undo = workspace.run(move |workspace| {
        let (mut version, mut next) = (live, to_undo.blocking_recv());
        while let Some(&(direction, _)) = next.as_ref() {
            let mut sorter = Sorter::new(workspace);
            while let Some((_, members)) = next.take_if(|(other, _)| *other == direction) {
                members.iter().try_for_each(|member| sorter.push(member))?;
                next = to_undo.blocking_recv();
            }
            let (members, none) = (sorter.finish(workspace)?, Change::none(workspace));
            let change = match direction {
                Direction::In => Change { removed: members, ..none },
                Direction::Out => Change { added: members, ..none },
            };
            version = patch(workspace, &version, &change)?;
        }
        Ok(version)
    });
    tokio::try_join!(read, undo).map(|((), version)| version)
}

fn refusal(cause: &str) -> Problem {
    Problem::new(Reason::CommandRefused, format!("{cause}."))
}
