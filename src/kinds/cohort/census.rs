//! Which cohorts there are beside those of `spec.cohorts`: those that the table lists, and those that
//! Redis has and nothing lists any more.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    context::{Cohort, Context},
    guard::{Hold, review_list},
    indexes::{Record, Registration, note_dropped, registered_to},
    job::Job,
    list::Digest,
    source::{Row, Table, Version},
};
use crate::{
    api::{Problem, Reason, cohort_sync::CohortSyncSpec},
    engine::Assignment,
    store::lease::Lease,
};

const COMMANDS_AT_ONCE: usize = 64;

/// What one reading of the table's list said of a cohort. For any other cohort it is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Listed {
    /// Tells one reading from the next.
    at: Option<Instant>,
    /// The cohort's version, if the list gives one.
    pub version: Option<Version>,
    /// Whether the registry already had it as one of this resource's table.
    pub is_registered: bool,
}

/// One look at the registry and the table.
#[derive(Default)]
pub struct Census {
    table: Option<Arc<Table>>,
    /// The table's cohorts by id. One that cannot be used has its problem.
    in_table: BTreeMap<String, Result<Listed, Problem>>,
    /// The resource's cohorts in Redis that nothing lists.
    pub unlisted: Vec<Cohort>,
    /// Those that the table listed before, and no longer does.
    pub dropped: Vec<(String, Registration)>,
    /// Set if they are too many. They are then not among the unlisted, and no new cohort is listed.
    pub hold: Option<Hold>,
}

/// The table of `assignment`, if it has one.
pub fn table_of(assignment: &Assignment<CohortSyncSpec>) -> Result<Option<Arc<Table>>, Problem> {
    let table =
        assignment.spec.cohorts_from.as_ref().map(|it| Table::resolve(it, &assignment.secrets));
    table.transpose().map_err(|problem| problem.about("cohortsFrom"))
}

impl Census {
    /// Reads the registry and the list. It writes nothing.
    pub async fn take(
        context: &Context,
        assignment: &Assignment<CohortSyncSpec>,
        table: Option<Arc<Table>>,
    ) -> Result<Self, Problem> {
        let (keys, owner) = (&context.config.keys, &context.config.id.to_string());
        let in_spec: HashSet<_> =
            assignment.spec.listed().iter().map(|it| it.id.as_str()).collect();
        // The registry goes first, so that a cohort that is created meanwhile does not seem dropped.
        let registered = registered_to(&context.redis, &keys.registry, owner).await?;
        let rows = match &table {
            Some(table) => table.list().await?,
            None => Vec::new(),
        };
        let mut census = Self { in_table: by_id(rows, &in_spec), table, ..Self::default() };

        let (mut unlisted, mut known) = (Vec::new(), 0);
        for (id, entry) in registered.into_iter().filter(|(id, _)| !in_spec.contains(id.as_str())) {
            let was_in_table = census.table.is_some() && entry.listed_since.is_some();
            known += usize::from(was_in_table);
            match census.in_table.get_mut(&id) {
                Some(Ok(listed)) => {
                    listed.is_registered = was_in_table && entry.set == keys.set_of(&id)
                }
                Some(Err(_)) => {}
                None if was_in_table => census.dropped.push((id, entry)),
                None => unlisted.push((id, entry)),
            }
        }
        census.hold = census.review(known, assignment);
        match census.hold {
            Some(_) => census.in_table.retain(|_, it| it.as_ref().is_ok_and(|it| it.is_registered)),
            None => unlisted.extend(census.dropped.iter().cloned()),
        }

        let still_ours = stream::iter(unlisted).map(|(id, entry)| async move {
            let cohort = Cohort { id, keys: keys.cohort(entry.set)? };
            let record = Record::read(&context.redis, &cohort.keys).await?;
            Ok::<_, Problem>(record.owner().is_none_or(|other| other == owner).then_some(cohort))
        });
        let still_ours: Vec<_> = still_ours.buffered(COMMANDS_AT_ONCE).try_collect().await?;
        Ok(Self { unlisted: still_ours.into_iter().flatten().collect(), ..census })
    }

    fn review(&self, known: usize, assignment: &Assignment<CohortSyncSpec>) -> Option<Hold> {
        let limit = assignment.spec.cohorts_from.as_ref()?.drop_limit;
        let objection = review_list(known, self.dropped.len(), self.in_table.len(), limit)?;
        // Each entry has the time at which it was first listed, so an approval works only once.
        let dropped = serde_json::to_vec(&self.dropped).expect("it is plain data");
        let hold = objection.hold(&Digest(blake3::hash(&dropped).to_string()), "");
        (!assignment.approvals().contains(&hold.digest.0)).then_some(hold)
    }

    /// Notes in the registry which cohorts the table has dropped, so that they count only once.
    pub async fn accept(&self, context: &Context, stop: &CancellationToken) -> Result<(), Problem> {
        if self.hold.is_some() || self.dropped.is_empty() {
            return Ok(());
        }
        let keys = &context.config.keys;
        let note_all = |lease: Arc<Lease>| async move {
            for some in self.dropped.chunks(COMMANDS_AT_ONCE) {
                let notes =
                    some.iter().map(|(id, entry)| note_dropped(&lease, &keys.registry, id, entry));
                futures::future::try_join_all(Vec::from_iter(notes)).await?;
            }
            Ok(())
        };
        let lease = Lease::new(&context.redis, &keys.list_lease, context.config.lease_duration);
        lease.hold(stop, || {}, note_all).await
    }

    /// The job of each of the table's cohorts, and what the list said of it.
    pub fn jobs<'a>(
        &'a self,
        assignment: &'a Assignment<CohortSyncSpec>,
        context: &'a Context,
    ) -> impl Iterator<Item = (&'a String, Result<Job, Problem>, Listed)> {
        self.table.iter().flat_map(move |table| {
            self.in_table.iter().map(move |(id, listed)| {
                let job =
                    listed.clone().and_then(|_| Job::in_table(table, id, assignment, context));
                (id, job, listed.clone().unwrap_or_default())
            })
        })
    }
}

fn by_id(rows: Vec<Row>, in_spec: &HashSet<&str>) -> BTreeMap<String, Result<Listed, Problem>> {
    let refusal = |fault: &str| {
        let message = format!(
            "cohortsFrom's query gives an id that {fault}. Correct the row, or leave it out."
        );
        Err(Problem::new(Reason::SourceInvalid, message))
    };
    let (at, mut cohorts) = (Some(Instant::now()), BTreeMap::new());
    for Row { id, fault, version } in rows {
        let listed = Listed { at, version, is_registered: false };
        let (name, verdict) = match fault {
            Some(fault) => (id, refusal(fault)),
            None if in_spec.contains(id.as_str()) => {
                (format!("({id})"), refusal("spec.cohorts has too"))
            }
            None if cohorts.get(&id).is_some_and(|first| *first != Ok(listed)) => {
                (id, refusal("comes twice, with different versions"))
            }
            None => (id, Ok(listed)),
        };
        cohorts.insert(name, verdict);
    }
    cohorts
}
