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
    sorter(workspace, members)?.finish(workspace)
}

fn sorter(
    workspace: &Workspace,
    members: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<Sorter, Problem> {
    let mut sorter = Sorter::new(workspace);
    members.into_iter().try_for_each(|member| sorter.push(member.as_ref()))?;
    Ok(sorter)
}

/// Makes `members` the snapshot, and returns their digest.
fn keep(workspace: &Workspace, members: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let version = Members::of(workspace, sorted(workspace, members).unwrap());
    version.keep_as_snapshot(workspace);
    version.digest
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
        prop_assert_eq!(contents(&regroup(&tight, &new_list, |member| member.len()).unwrap()), new);
    }

    /// Small steps, so that several versions share a base before it is written again.
    #[test]
    fn each_version_differs_from_the_snapshot_as_the_model_says(
        first in version(),
        steps in vec(vec(0..60u32, 0..25), 1..10),
    ) {
        let folder = TempDir::new().unwrap();
        let workspace = workspace(&folder, 1 << 20, u64::MAX);
        let mut model = BTreeSet::from_iter(first);
        model.insert(b"stays".to_vec());
        let mut digest = keep(&workspace, &model);
        for step in steps {
            let old = model.clone();
            for member in step.iter().map(|number| number.to_string().into_bytes()) {
                _ = model.remove(&member) || model.insert(member);
            }
            let snapshot = Members::snapshot(&workspace, &digest).unwrap();
            let new = sorter(&workspace, &model).unwrap().finish_like(&workspace, Some(&snapshot)).unwrap();
            let change = snapshot.change_to(&workspace, &new).unwrap();

            prop_assert_eq!(contents(&change.added), &model - &old);
            prop_assert_eq!(contents(&change.removed), &old - &model);
            prop_assert_eq!(&new.digest, &sorted(&workspace, &model).unwrap().digest);
            prop_assert_eq!(new.count(), model.len() as u64);
            new.keep_as_snapshot(&workspace);
            digest = new.digest;
        }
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
fn a_small_change_leaves_the_base_alone_and_damage_to_any_file_is_noticed() {
    let folder = TempDir::new().unwrap();
    let workspace = workspace(&folder, 4096, u64::MAX);
    let numbers = |from: u32| (from..from + 50_000).map(|number| number.to_string());
    let files = || {
        let paths = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        BTreeSet::from_iter(paths.map(|path| (std::fs::read(&path).unwrap(), path)))
    };
    let first = Members::snapshot(&workspace, &keep(&workspace, numbers(0))).unwrap();
    let base = files();
    let second =
        sorter(&workspace, numbers(10)).unwrap().finish_like(&workspace, Some(&first)).unwrap();
    second.keep_as_snapshot(&workspace);
    assert!(files().is_superset(&base) && files().len() == 4);

    for (sound, path) in files() {
        assert_eq!(Members::snapshot(&workspace, &second.digest).unwrap().count(), 50_000);
        std::fs::write(&path, [&sound[..2], b"x", &sound[3..]].concat()).unwrap();
        assert!(Members::snapshot(&workspace, &second.digest).is_none());
        std::fs::remove_file(&path).unwrap();
        assert!(Members::snapshot(&workspace, &second.digest).is_none());
        std::fs::write(&path, sound).unwrap();
    }
}
