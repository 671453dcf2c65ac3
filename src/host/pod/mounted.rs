//! Secrets as the kubelet mounts them: a folder for each, and a file for each key.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
};

use crate::store::Secrets;

pub(super) async fn read(root: &Path, names: &BTreeSet<String>) -> io::Result<Secrets> {
    let folders: Vec<_> = names.iter().map(|name| (name.clone(), root.join(name))).collect();
    let read_all =
        move || folders.into_iter().map(|(name, folder)| Ok((name, read_one(&folder)?))).collect();
    tokio::task::spawn_blocking(read_all).await?
}

fn read_one(folder: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    // The kubelet rotates a Secret by swapping the link `..data`, and then empties the old folder.
    // Reading under one target throughout never pairs an old certificate with a new key.
    let version = || fs::read_link(folder.join("..data")).unwrap_or_default();
    loop {
        let before = version();
        let data = read_files(&folder.join(&before));
        if version() == before {
            return data;
        }
    }
}

fn read_files(folder: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut data = BTreeMap::new();
    if folder.try_exists()? {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.path().is_file() {
                data.insert(entry.file_name().to_string_lossy().into(), fs::read(entry.path())?);
            }
        }
    }
    Ok(data)
}
