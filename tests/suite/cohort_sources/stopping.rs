//! What only a sink can see: a download that is dropped, refused or overtaken by a write.

use std::{fs, path::PathBuf};

use indicatif::ProgressBar;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use weir::{
    api::{Problem, Reason, Size},
    engine::Host,
    kinds::cohort::source::{Known, MemberSink, Opened, Scratch, Source},
    store::Secrets,
};

use super::rig::cohort;
use crate::support::{Export, Exports, PATIENCE, lines, members};

struct OnMember<F>(F);

impl<F: FnMut() -> Result<(), Problem> + Send + 'static> MemberSink for OnMember<F> {
    fn push(&mut self, _: &[u8]) -> Result<(), Problem> {
        self.0()
    }
}

fn resolve(source: &Value, files: Option<PathBuf>) -> Result<Source, Problem> {
    let spec = serde_json::from_value(cohort("vip", source)).unwrap();
    Source::resolve(
        &spec,
        &Secrets::default(),
        &Host { scratch: "".into(), files, bind: None, progress: None },
    )
}

struct Download(Source, Opened);

impl Download {
    async fn read_into(self, sink: impl MemberSink, progress: ProgressBar) -> Result<(), Problem> {
        let folder = tempfile::TempDir::new().unwrap();
        let scratch = Scratch::open(folder.path(), Size(0)).unwrap();
        self.0.read(self.1, sink, &scratch, &progress).await.map(drop)
    }
}

async fn open(source: Value) -> Download {
    let source = resolve(&source, Some("/".into())).unwrap();
    let opened = source.open(Known::default()).await.unwrap().unwrap();
    Download(source, opened)
}

async fn stalled(exports: &Exports) -> Download {
    exports.serve("/list", Export::new("ann-and-bob\ncat\n").stall_after(12));
    open(json!({"http": {"url": exports.url("/list"), "format": "Lines"}, "timeout": "1h"})).await
}

#[tokio::test]
async fn dropping_a_stalled_download_ends_its_thread() {
    let exports = Exports::start().await;
    let (sender, mut pushed) = mpsc::unbounded_channel();
    let sink = OnMember(move || sender.send(()).map_err(|_| unreachable!()));
    let reading = tokio::spawn(stalled(&exports).await.read_into(sink, ProgressBar::hidden()));
    pushed.recv().await.unwrap();

    reading.abort();

    // The channel closes when the thread lets go of the sink.
    assert_eq!(tokio::time::timeout(PATIENCE, pushed.recv()).await, Ok(None));
}

#[tokio::test]
async fn a_sinks_problem_comes_back_untouched() {
    let exports = Exports::start().await;
    let full = || Problem::new(Reason::ScratchFull, "The disk is full.");
    let (sink, progress) = (OnMember(move || Err(full())), ProgressBar::hidden());

    let outcome = stalled(&exports).await.read_into(sink, progress.clone()).await;

    assert_eq!(outcome.err(), Some(full()));
    assert_eq!((progress.position(), progress.length()), (12, Some(16)));
}

#[tokio::test]
async fn a_file_rewritten_while_it_is_read_is_cut_short() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, lines(&members(0..20_000))).unwrap();
    let download = open(json!({"file": {"path": file.path(), "format": "Lines"}})).await;
    let mut file = Some(file);
    let rewrite = OnMember(move || {
        file.take().inspect(|file| fs::write(file, "ann\n").unwrap());
        Ok(())
    });

    let outcome = download.read_into(rewrite, ProgressBar::hidden()).await;

    assert_eq!(outcome.err().unwrap().reason, Reason::SourceCutShort);
}

#[test]
fn a_host_without_files_refuses_a_file_source() {
    let problem = resolve(&json!({"file": {"path": "list", "format": "Lines"}}), None).unwrap_err();

    assert_eq!(problem.reason, Reason::InvalidSpec);
    assert!(problem.message.contains("weir run"), "{problem}");
}
