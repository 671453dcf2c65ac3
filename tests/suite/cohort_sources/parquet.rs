//! The Parquet format, on files that ClickHouse writes.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use serde_json::{Value, json};
use tokio::{
    io::copy,
    net::{TcpListener, TcpStream},
};
use tokio_util::io::InspectReader;

use super::rig::Rig;
use crate::support::{ClickHouse, S3, members};

async fn written(server: &ClickHouse, query: &str, codec: &str) -> Vec<u8> {
    let sql = format!(
        "{query} FORMAT Parquet SETTINGS output_format_parquet_compression_method = '{codec}', \
         output_format_parquet_row_group_size = 7000"
    );
    let response = server.post().body(sql).send().await.unwrap().error_for_status().unwrap();
    response.bytes().await.unwrap().into()
}

fn column(name: &str) -> Value {
    json!({"file": {"path": "export", "format": "Parquet", "column": name}})
}

#[tokio::test]
async fn ids_arrive_as_their_text_and_other_types_are_refused() {
    let (rig, server) = tokio::join!(Rig::start(), ClickHouse::start());
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let query = format!(
        "SELECT [1, 2] AS list, (1, 2) AS pair, if(number = 0, NULL, 'NULL') AS text, toInt64(-9007199254740993) AS signed,
            toUInt64(18446744073709551615) AS large, toUInt32(4294967295) AS small, toUUID('{uuid}') AS uuid,
            toDecimal128('12345678901234567890123', 0) AS wide, 1.0::Float64 AS float, toDecimal64(1, 2) AS price,
            toDateTime64(0, 3) AS time, today() AS day FROM numbers(2)"
    );
    let file = written(&server, &query, "snappy").await;
    fs::write(rig.path("export"), &file).unwrap();
    for (name, id) in [
        ("Text", "NULL"),
        ("signed", "-9007199254740993"),
        ("large", "18446744073709551615"),
        ("small", "4294967295"),
        ("uuid", uuid),
        ("wide", "12345678901234567890123"),
    ] {
        rig.assert_loads(&column(name), &[id]).await;
    }
    for name in ["list", "pair", "float", "price", "time", "day"] {
        rig.assert_fails(&column(name), "SourceInvalid", "as text or as integers").await;
    }
    rig.assert_fails(&column("id"), "SourceInvalid", "\"signed\"").await;
    rig.assert_fails(
        &json!({"file": {"path": "export", "format": "Lines"}}),
        "SourceInvalid",
        "Set format to Parquet",
    )
    .await;
    for damaged in [&file[..file.len() - 1], &file[..file.len() / 2], b"", b"id\nann\n"] {
        fs::write(rig.path("export"), damaged).unwrap();
        rig.assert_fails(&column("text"), "SourceInvalid", "cannot be read as Parquet").await;
    }
}

#[tokio::test]
async fn every_codec_and_transport_gives_the_same_and_a_bucket_sends_only_the_column() {
    let (mut rig, server, s3) = tokio::join!(Rig::start(), ClickHouse::start(), S3::start());
    let query = |from| {
        format!(
            "SELECT randomPrintableASCII(300) AS filler, concat('user-', toString(number)) AS id FROM numbers({from}, 15000)"
        )
    };
    for (from, codec) in ["none", "gzip", "lz4", "zstd"].iter().enumerate() {
        rig.exports.put("/export", written(&server, &query(from), codec).await);
        let source = json!({"http": {"url": rig.exports.url("/export"), "format": "Parquet", "column": "id"}});
        rig.assert_loads(&source, &members(from..from + 15_000)).await;
    }

    let file = written(&server, &query(9), "snappy").await;
    let size = file.len();
    s3.put("export", file).await;
    rig.secret(
        "keys",
        json!({"AWS_ACCESS_KEY_ID": S3::ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": S3::SECRET_KEY}),
    );
    let (endpoint, sent) = counting_proxy(&s3.endpoint).await;
    let source = json!({"objectStore": {
        "url": "s3://exports/export", "endpoint": endpoint, "credentialsSecretRef": {"name": "keys"},
        "format": "Parquet", "column": "id",
    }});
    rig.assert_loads(&source, &members(9..15_009)).await;
    assert!((50_000..size / 20).contains(&sent.load(Relaxed)), "{sent:?} of {size}");
    rig.check(&source).await.success();
}

/// An address that leads to `upstream`, and how many bytes have come back through it.
async fn counting_proxy(upstream: &str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, sent) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<AtomicUsize>::default());
    let (upstream, counter) = (upstream.replace("http://", ""), sent.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (server, counter) = (TcpStream::connect(&upstream).await.unwrap(), counter.clone());
            let ((mut requests, mut to_client), (answers, mut to_server)) =
                (client.into_split(), server.into_split());
            let mut answers = InspectReader::new(answers, move |bytes| {
                _ = counter.fetch_add(bytes.len(), Relaxed)
            });
            tokio::spawn(async move {
                tokio::try_join!(
                    copy(&mut requests, &mut to_server),
                    copy(&mut answers, &mut to_client)
                )
            });
        }
    });
    (address, sent)
}
