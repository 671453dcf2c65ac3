use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::*;
use crate::operator::conditions::PATIENCE;

const GENERATION: i64 = 2;

fn at(seconds: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds)
}

fn active() -> Report {
    let (role, safety) = (Role::Active, Safety::Safe);
    Report { generation: GENERATION, role, safety, summary: "Fine.".into(), ..Report::default() }
}

fn standby() -> Report {
    Report { role: Role::Standby, summary: "Waiting.".into(), ..active() }
}

fn outdated() -> Report {
    Report { generation: 1, ..active() }
}

fn troubled(reason: Reason) -> Report {
    Report::idle(Problem::new(reason, "Mend it.")).at(GENERATION)
}

fn seen(reports: impl IntoIterator<Item = Report>) -> Observed {
    let workers = reports.into_iter().enumerate().map(|(n, it)| (format!("pod-{n}"), Some(it)));
    Observed { workers: workers.collect(), ..Observed::default() }
}

fn first(observed: &Observed) -> Verdict {
    judge(GENERATION, observed, &Status::default(), at(0))
}

/// The reason of Ready, and then whichever of Stalled and Reconciling are present.
fn outline(verdict: &Verdict) -> String {
    let conditions = &verdict.status.conditions;
    let rest = conditions[2..].iter().map(|condition| format!(" {:?}", condition.type_));
    conditions[0].reason.clone() + &rest.collect::<String>()
}

#[test]
fn ready_needs_every_worker_current_and_well_and_one_active() {
    let silent = Observed { workers: vec![("pod".into(), None)], ..Observed::default() };
    let suspended = || troubled(Reason::Suspended);
    for (observed, expected) in [
        (seen([standby(), active()]), "Working"),
        (seen([]), "WorkerStarting Reconciling"),
        (silent, "WorkerStarting Reconciling"),
        (seen([active(), outdated()]), "WorkerStarting Reconciling"),
        (seen([standby(), standby()]), "WaitingForLease Reconciling"),
        (seen([troubled(Reason::Loading)]), "Loading Reconciling"),
        (seen([active(), troubled(Reason::SecretMissing)]), "SecretMissing Stalled"),
        (seen([suspended(), suspended()]), "Suspended"),
        (seen([suspended(), outdated()]), "WorkerStarting Reconciling"),
        (Observed { scaled_to_zero: true, ..seen([]) }, "ScaledToZero"),
    ] {
        let verdict = first(&observed);
        assert_eq!(outline(&verdict), expected);
        assert_eq!(verdict.status.conditions[0].status == Truth::True, expected == "Working");
    }
}

#[test]
fn worst_problem_wins_and_any_cause_beats_starting() {
    let [starting, unreachable, blocked] =
        [Reason::WorkerStarting, Reason::RedisUnreachable, Reason::TlsFailed].map(troubled);
    assert_eq!(outline(&first(&seen([unreachable.clone(), blocked]))), "TlsFailed Stalled");
    assert_eq!(outline(&first(&seen([starting, unreachable]))), "RedisUnreachable Reconciling");
}

#[test]
fn retrying_stalls_after_two_minutes_of_the_same_reason() {
    let unreachable = seen([troubled(Reason::RedisUnreachable)]);
    let began = first(&unreachable).status;

    let early = judge(GENERATION, &unreachable, &began, at(119));
    assert_eq!((&early.status, early.stalls_in), (&began, Some(Duration::from_secs(1))));

    let late = judge(GENERATION, &unreachable, &began, at(120));
    assert_eq!(outline(&late), "RedisUnreachable Stalled Reconciling");
    assert_eq!(judge(GENERATION, &unreachable, &late.status, at(500)).status, late.status);

    let other = judge(GENERATION, &seen([troubled(Reason::SourceTimedOut)]), &late.status, at(121));
    assert_eq!(outline(&other), "SourceTimedOut Reconciling");
    assert_eq!(other.stalls_in, Some(PATIENCE));
}

#[test]
fn progress_never_stalls() {
    let loading = seen([troubled(Reason::Loading)]);
    let later = judge(GENERATION, &loading, &first(&loading).status, at(86_400));
    assert_eq!(outline(&later), "Loading Reconciling");
}

#[test]
fn safe_is_unknown_unless_a_current_worker_says_and_unsafe_wins() {
    let safety = Safety::Unsafe(Problem::new(Reason::RedisMayEvict, "Mend it."));
    let safe = |observed| first(&observed).status.conditions[1].status;
    assert_eq!(safe(seen([outdated()])), Truth::Unknown);
    assert_eq!(safe(seen([troubled(Reason::Loading), active()])), Truth::True);
    assert_eq!(safe(seen([active(), Report { safety, ..standby() }])), Truth::False);
}

#[test]
fn message_and_detail_come_from_the_active_worker_alone() {
    let idle = standby().with_detail(&json!({"members": 1}));
    let busy = active().with_detail(&json!({"members": 2, "observedGeneration": 99}));

    let status = first(&seen([idle.clone(), busy])).to_json();
    assert_eq!(status["conditions"][0]["message"], "Fine.");
    assert_eq!((&status["members"], &status["observedGeneration"]), (&json!(2), &json!(2)));
    assert!(first(&seen([idle])).to_json()["members"].is_null());
}

#[test]
fn echoes_outlive_their_worker_and_a_notice_never_goes_back() {
    let notice = |seconds| Some(Notice { time: Time(at(seconds)), ..Notice::now("Mended", "So.") });
    let worker = Report { notice: notice(5), handled_sync: Some("a".into()), ..active() };
    let before = first(&seen([worker])).status;

    let after =
        judge(GENERATION, &seen([Report { notice: notice(1), ..active() }]), &before, at(9));
    assert_eq!(after.status.last_notice, notice(5));
    assert_eq!(after.status.last_handled_sync.as_deref(), Some("a"));
}
