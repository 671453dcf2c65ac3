//! `weir diff`: what a refresh would add and remove. It writes nothing to Redis, not even a lease.

use std::sync::Arc;

use super::{
    activity::Activity,
    census::{Census, Listed},
    commands::{Session, first_problem, name_cohort, split},
    indexes::{Record, claim_on, disturbed},
    job::Job,
    list::List,
    stored::{Stored, Versions},
};
use crate::{api::Problem, engine::Finding};

const SAMPLES: usize = 10;
/// In characters.
const SAMPLE_LENGTH: usize = 100;
/// So that the answer for a whole table still fits in status.
const COHORTS_SHOWN: usize = 100;

/// How a refresh would change one cohort.
struct Preview {
    summary: String,
    samples: Vec<String>,
    is_held: bool,
}

/// Compares each cohort, or `only` one, with its source.
pub async fn diff(session: &Session, only: Option<&str>) -> Result<Vec<Finding>, Problem> {
    session.context.survey().await?;
    let (census, mut findings) = split(session.census_for(only).await);
    let orders = session
        .orders(&census, only)
        .map_err(|unknown| first_problem(&findings).unwrap_or(unknown))?;
    let previews = session.side_by_side(orders, |it, job, listed| async move {
        it.again_if_disturbed(&job, || preview(&it, &job, listed)).await
    });
    let (mut changed, mut unchanged) = (Vec::new(), 0);
    for (id, preview) in previews.await {
        match preview {
            Ok(Some(preview)) => changed.push((id, preview)),
            Ok(None) => unchanged += 1,
            Err(problem) => findings.push(name_cohort((id, Err(problem)))),
        }
    }
    changed.sort_by_key(|(_, preview)| !preview.is_held);
    let count = changed.len();
    for (id, Preview { summary, samples, .. }) in changed.into_iter().take(COHORTS_SHOWN) {
        findings.push(name_cohort((id, Ok(summary))));
        findings.extend(samples.into_iter().map(Ok));
    }
    if only.is_none() {
        findings.extend(describe_list(&census, session.assignment.spec.prune).into_iter().map(Ok));
    }
    let more = if count > COHORTS_SHOWN {
        format!(" The first {COHORTS_SHOWN} are shown: --cohort shows any one.")
    } else {
        String::new()
    };
    findings.push(Ok(format!(
        "Cohorts that differ from their source: {count}. Unchanged: {unchanged}.{more}"
    )));
    Ok(findings)
}

fn describe_list(census: &Census, prunes: bool) -> Vec<String> {
    let some = |ids: Vec<&String>| format!("{:?}", &ids[..ids.len().min(SAMPLES)]);
    let mut lines = Vec::new();
    if let Some(hold) = &census.hold {
        lines.push(format!("Held: {}", hold.problem.message));
        lines.push(format!(
            "  dropped: {}",
            some(census.dropped.iter().map(|(id, _)| id).collect())
        ));
    }
    if !census.unlisted.is_empty() {
        let (count, ids) =
            (census.unlisted.len(), some(census.unlisted.iter().map(|it| &it.id).collect()));
        let fate = if prunes { "would be pruned" } else { "stay in Redis, since prune is false" };
        lines.push(format!("Cohorts that nothing lists, and that {fate}: {count}, such as {ids}."));
    }
    lines
}

/// None if the cohort equals its source.
async fn preview(session: &Session, job: &Job, listed: Listed) -> Result<Option<Preview>, Problem> {
    let (context, cohort, activity) = (&session.context, &job.cohort, &Arc::<Activity>::default());
    let goal = job.goal().expect("a listed cohort has a source");
    let compare = context.lanes.run(false, job.is_in_table(), |mut lane, reading| async move {
        activity.begin_reading(reading);
        claim_on(&goal.claimant, &cohort.keys).check(&context.redis).await?;
        let lineage = context.survey().await?.lineage;
        let mut stored = Stored::new(
            context,
            cohort,
            Record::read(&context.redis, &cohort.keys).await?,
            &lineage,
        );
        let Some(opened) = lane.wait_for(goal.source.open(stored.known(listed.version))).await?
        else {
            return Ok(None);
        };
        let Versions { wanted, current: Some(current), .. } =
            stored.read_both(opened, &goal.source, activity).await?
        else {
            return Ok(None);
        };
        let now = Record::read(&context.redis, &cohort.keys).await?;
        if (now.digest(), now.live_size) != (stored.record.digest(), stored.record.live_size) {
            return Err(disturbed("A refresh changed the set while it was compared"));
        }
        let change = stored.compare(&current, &wanted).await?;
        if change.count() == 0 {
            return Ok(None);
        }
        let hold = stored.review(&wanted, &change, goal.limits, &session.approved);
        let verdict = hold.as_ref().map(|hold| format!(". Held: {}", hold.problem.message));
        let (from, to, added, removed) =
            (current.count(), wanted.count(), change.added.count, change.removed.count);
        Ok(Some(Preview {
            summary: format!(
                "from {from} to {to} members, {added} to add, {removed} to remove{}",
                verdict.unwrap_or_default()
            ),
            samples: [samples('+', &change.added)?, samples('-', &change.removed)?].concat(),
            is_held: hold.is_some(),
        }))
    });
    compare.await
}

/// A list is in the order of its hashes, so its first members are a fair sample.
fn samples(sign: char, members: &List) -> Result<Vec<String>, Problem> {
    let chunk = members.reader().next_chunk()?;
    let shown = |member| {
        let text = String::from_utf8_lossy(member).replace(char::is_control, "\u{fffd}");
        format!("  {sign} {}", String::from_iter(text.chars().take(SAMPLE_LENGTH)))
    };
    Ok(chunk.members().into_iter().take(SAMPLES).map(shown).collect())
}
