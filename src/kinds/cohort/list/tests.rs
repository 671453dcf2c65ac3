//! The sort and the diff against a plain set model.

use std::collections::BTreeSet;

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tempfile::TempDir;

use super::*;
use crate::{
    api::{Problem, Reason, Size},
    kinds::cohort::source::MemberSink,
};

fn workspace(folder: &TempDir, memory: usize, quota: u64) -> Workspace {
    Workspace::new(Scratch::open(folder.path(), Size(quota)).unwrap(), Memory::new(memory, 0), "c")
}

fn sorted(
    workspace: &Workspace,
    members: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<List, Problem> {
    let mut sorter = Sorter::new(workspace);
    members.into_iter().try_for_each(|member| sorter.push(member.as_ref()))?;
    sorter.finish(workspace)
}

fn contents(list: &List) -> BTreeSet<Vec<u8>> {
    let (mut reader, mut members) = (list.reader(), BTreeSet::new());
    while reader.advance().unwrap() {
        assert!(members.insert(reader.member().to_vec()), "a member is listed twice");
    }
    assert_eq!(members.len() as u64, list.count);
    members
}

/// Few enough values that versions overlap and repeat members, from empty up to the longest.
fn version() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let member = prop_oneof![
        60 => (0..1500u32).prop_map(|number| number.to_string().into_bytes()),
        20 => vec(0..3u8, 0..4),
        1 => (0..3u8).prop_map(|byte| vec![byte; 4096]),
    ];
    vec(member, 0..1500)
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_diff_equals_a_set_model_at_any_memory_bound(
        old in version(),
        new in version(),
        memory in prop_oneof![Just(0), 1..2_000usize, Just(1 << 20)],
    ) {
        let folder = TempDir::new().unwrap();
        let (tight, roomy) = (workspace(&folder, memory, u64::MAX), workspace(&folder, 1 << 24, u64::MAX));
        let (old_list, new_list) = (sorted(&tight, &old).unwrap(), sorted(&tight, &new).unwrap());
        let change = diff(&tight, &old_list, &new_list).unwrap();

        let (old, new) = (BTreeSet::from_iter(old), BTreeSet::from_iter(new));
        prop_assert_eq!(contents(&change.added), &new - &old);
        prop_assert_eq!(contents(&change.removed), &old - &new);
        prop_assert_eq!(&sorted(&roomy, new.iter().rev()).unwrap().digest, &new_list.digest);
        prop_assert_eq!(old_list.digest == new_list.digest, old == new);
    }
}

#[test]
fn members_that_repeat_far_past_the_memory_bound_are_listed_once() {
    let folder = TempDir::new().unwrap();
    let members = (0..200_000).map(|number| (number % 600).to_string());
    assert_eq!(sorted(&workspace(&folder, 4096, u64::MAX), members).unwrap().count, 600);
}

#[test]
fn a_full_scratch_space_is_an_error_and_gives_its_bytes_back() {
    let folder = TempDir::new().unwrap();
    let workspace = workspace(&folder, 4096, 100_000);
    let numbers = |count: u32| (0..count).map(|number| number.to_string());
    assert_eq!(sorted(&workspace, numbers(100_000)).unwrap_err().reason, Reason::ScratchFull);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_eq!(sorted(&workspace, numbers(1000)).unwrap().count, 1000);
}

#[test]
fn a_damaged_snapshot_is_not_used() {
    let folder = TempDir::new().unwrap();
    let workspace = workspace(&folder, 4096, u64::MAX);
    let list = sorted(&workspace, ["a", "b"]).unwrap();
    let digest = list.digest.clone();
    list.keep_as_snapshot(&workspace);
    assert_eq!(contents(&List::snapshot(&workspace, &digest, 2).unwrap()).len(), 2);

    let path = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(path, b"\x01\x00a\x01\x00c").unwrap();
    assert!(List::snapshot(&workspace, &digest, 2).is_none());
}
