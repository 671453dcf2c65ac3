//! Each source and format. Redis already has the version, so this times reading and sorting alone.

use std::io::Write;

use serde_json::{Value, json};

use super::{COHORT, Setup, Version};
use crate::{
    support::{ClickHouse, Exports, Postgres, Redis, S3},
    table::{Figure::Time, Row, Table},
};

pub async fn run(table: &mut Table, version: Version) {
    let (redis, exports, postgres, s3) =
        tokio::join!(Redis::start(), Exports::start(), Postgres::start(), S3::start());
    let mut setup = Setup::new(&redis);
    setup.weir_to(&redis, &version).await;
    setup.secrets = json!({
        "uri": postgres.url(), "apiKey": "a", "secretKey": "b",
        "AWS_ACCESS_KEY_ID": S3::ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": S3::SECRET_KEY,
    });
    let secret = json!({"name": "keys"});
    let ids: Vec<_> = version.members().map(|member| member.to_string()).collect();
    let text = |line: fn(&String) -> String| ids.iter().map(line).collect::<String>();
    let lines = text(|id| format!("{id}\n"));
    let csv = "plan,user_id,city\n".to_owned() + &text(|id| format!("pro,{id},\"Oslo, NO\"\n"));
    let json_lines = text(|id| format!("{{\"plan\":\"pro\",\"user_id\":\"{id}\"}}\n"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(csv.as_bytes()).unwrap();
    let zstd = zstd::encode_all(csv.as_bytes(), 3).unwrap();
    let amplitude =
        json!({"cohortId": "c", "lastModified": 1, "size": ids.len(), "memberIds": ids});
    exports.put("/sdk/v1/cohort/c", amplitude.to_string());
    s3.put("list", lines.clone().into()).await;
    let mut connection = postgres.connect().await;
    let fill = sqlx::query("create table users as select unnest($1) as id").bind(&ids);
    fill.execute(&mut connection).await.unwrap();
    postgres.execute("vacuum users").await;

    let clickhouse = ClickHouse::start().await;
    setup.secrets["password"] = clickhouse.password().into();
    clickhouse.query("CREATE TABLE $db.users (id String) ENGINE = MergeTree ORDER BY ()").await;
    clickhouse.query(&format!("INSERT INTO $db.users FORMAT LineAsString\n{lines}")).await;
    let export =
        clickhouse.post().body("SELECT id, 'pro' AS plan FROM analytics.users FORMAT Parquet");
    let parquet: Vec<u8> = export.send().await.unwrap().bytes().await.unwrap().into();
    std::fs::write(setup.path("parquet"), &parquet).unwrap();
    s3.put("parquet", parquet).await;
    std::fs::create_dir(setup.path("parts")).unwrap();
    for (number, part) in ids.chunks(ids.len() / 200).enumerate() {
        std::fs::write(setup.path(&format!("parts/{number}")), part.join("\n")).unwrap();
    }
    std::fs::write(setup.path("parts/_SUCCESS"), "").unwrap();
    let escaped =
        "plan,user_id,note\n".to_owned() + &text(|id| format!("pro,{id},\"a \\\"b\\\"\"\n"));
    std::fs::write(setup.path("escaped"), escaped).unwrap();

    let http = |path: &str, body: Vec<u8>, format: &str| {
        exports.put(path, body);
        let column = (format != "Lines").then_some("user_id");
        json!({"http": {"url": exports.url(path), "format": format, "column": column}})
    };
    let bucket = json!({"url": "s3://exports/list", "endpoint": s3.endpoint, "format": "Lines", "credentialsSecretRef": secret});
    let mut parquet_in_bucket = bucket.clone();
    for (field, value) in [("url", "s3://exports/parquet"), ("format", "Parquet"), ("column", "id")]
    {
        parquet_in_bucket[field] = value.into();
    }
    let select = json!({
        "url": clickhouse.url(), "username": ClickHouse::USER, "passwordSecretRef": {"name": "keys", "key": "password"},
        "query": "SELECT id FROM analytics.users",
    });
    let sources: [(&str, Value); _] = [
        ("HTTP, Lines", http("/lines", lines.into(), "Lines")),
        ("HTTP, CSV of three columns", http("/csv", csv.into(), "CSV")),
        ("HTTP, that CSV in gzip", http("/gzip", gzip.finish().unwrap(), "CSV")),
        ("HTTP, that CSV in zstd", http("/zstd", zstd, "CSV")),
        ("HTTP, JSONLines", http("/json", json_lines.into(), "JSONLines")),
        ("File, Lines", json!({"file": {"path": "export", "format": "Lines"}})),
        ("File, Lines in 200 parts", json!({"file": {"path": "parts", "format": "Lines"}})),
        (
            "File, CSV with backslashes",
            json!({"file": {"path": "escaped", "format": "CSV", "column": "user_id", "escape": "Backslash"}}),
        ),
        (
            "File, Parquet",
            json!({"file": {"path": "parquet", "format": "Parquet", "column": "id"}}),
        ),
        ("S3, Parquet", json!({"objectStore": parquet_in_bucket})),
        ("ClickHouse", json!({"clickhouse": select})),
        ("S3, Lines", json!({"objectStore": bucket})),
        (
            "Amplitude",
            json!({"amplitude": {"cohortId": "c", "url": exports.url("/"), "credentialsSecretRef": secret}}),
        ),
        (
            "Postgres",
            json!({"postgres": {"urlSecretRef": {"name": "keys", "key": "uri"}, "query": "select id from users"}}),
        ),
    ];
    for (case, mut source) in sources {
        source["id"] = COHORT.into();
        setup.spec["cohorts"] = json!([source]);
        let time = setup.weir().await.time;
        table.add(Row::new(format!("{} members, {case}", version.len()), Time(time)));
    }
}
