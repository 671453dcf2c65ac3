//! Exports as people save them give exactly the members that they hold.

use serde_json::json;

use super::rig::{Rig, cohort, gzip, zstd};
use crate::support::{Export, Indexes, lines, members};

const IDS: [&str; 4] = ["00123", "1e5", "9007199254740993123", "Zoë"];

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[tokio::test]
async fn every_saved_form_gives_the_same_members_from_a_server_and_a_file() {
    let list = lines(&IDS);
    let table = format!("user_id,name\n{}", list.replace('\n', ",x\n"));
    let quoted: String = IDS.map(|id| format!("\"a, \"\"b\"\"\nc\",\"{id}\"\n")).concat();
    let values = ["\"00123\"", "1e5", "9007199254740993123", "\"Zo\\u00eb\"", "null"];
    let objects = values.map(|value| format!("{{\"User_ID\": {value}}}\n")).concat();
    let (plain, csv) = (("Lines", None), ("CSV", Some("user_id")));
    let forms: Vec<(&str, _, Vec<u8>)> = vec![
        ("bom", csv, format!("\u{feff}{table}").into()),
        ("utf16le", csv, utf16(&table, u16::to_le_bytes)),
        ("utf16be", plain, utf16(&list, u16::to_be_bytes)),
        ("crlf", csv, table.replace('\n', "\r\n").into()),
        ("cr", plain, list.replace('\n', "\r").into()),
        ("semicolons", csv, table.replace(',', ";").into()),
        ("tabs", csv, table.replace(',', "\t").into()),
        ("quoted", csv, format!("\"name\",\"user_id\"\n{quoted}").into()),
        ("title", csv, format!("Premium users, May\n\n{table}").into()),
        ("empty-rows", csv, table.replace('\n', "\n,\n\n").into()),
        ("letter-case", csv, table.replace("user_id", "User_ID").into()),
        ("repeats", plain, list.repeat(3).into()),
        ("joined", csv, table.repeat(2).into()),
        ("gzip", csv, gzip(&table)),
        ("zstd", plain, zstd(&list)),
        ("json-objects", ("JSONLines", Some("user_id")), objects.into()),
        ("json-values", ("JSONLines", None), lines(&values).into()),
    ];
    let rig = Rig::start().await;
    let mut cohorts = Vec::new();
    for (name, (format, column), body) in forms {
        std::fs::write(rig.path(name), &body).unwrap();
        rig.exports.put(&format!("/{name}"), body);
        let url = rig.exports.url(&format!("/{name}"));
        for (kind, field, place) in [("http", "url", &*url), ("file", "path", name)] {
            let mut source = json!({kind: {field: place, "format": format}});
            if let Some(column) = column {
                source[kind]["column"] = column.into();
            }
            cohorts.push(cohort(&format!("{kind}-{name}"), &source));
        }
    }

    rig.weir(&["run", "--once"], &cohorts).run().await.success();

    for cohort in &cohorts {
        Indexes::new(&rig.redis, "a", cohort["id"].as_str().unwrap()).assert_equal(&IDS).await;
    }
}

#[tokio::test]
async fn an_export_without_a_length_loads_if_its_end_is_marked() {
    let rig = Rig::start().await;
    let chunked = Export::new("2\r\nan\r\n6\r\nn\nbob\n\r\n0\r\n\r\n").without_content_length();
    rig.exports.serve("/chunked", chunked.header("transfer-encoding", "chunked"));
    let many = members(0..30_000);
    rig.exports.serve("/gzip", Export::new(gzip(lines(&many))).without_content_length());

    rig.assert_loads(&rig.lines_at("/chunked"), &["ann", "bob"]).await;
    rig.assert_loads(&rig.lines_at("/gzip"), &many).await;
}
