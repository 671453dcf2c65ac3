//! Each format on exports as people save them, and on exports that must be refused.

use std::{
    io::{self, Read, Write},
    sync::atomic::AtomicBool,
};

use proptest::prelude::*;

use self::Syntax::*;
use super::{Dialect, amplitude, write_copy_row};
use crate::{
    api::{Problem, Reason},
    kinds::cohort::source::{MEMBER_LIMIT, MemberSink, error::SourceError, members::Members},
};

#[derive(Clone, Copy)]
enum Syntax<'a> {
    Lines,
    Csv(&'a str),
    JsonLines(Option<&'a str>),
    /// Any layout, in YAML.
    Spelled(&'a str),
}

fn export(
    body: impl Read,
    syntax: Syntax,
    framed: bool,
    members: &mut Members,
) -> Result<(), SourceError> {
    let layout = match syntax {
        Lines => serde_json::json!({"format": "Lines"}),
        Csv(column) => serde_json::json!({"format": "CSV", "column": column}),
        JsonLines(field) => serde_json::json!({"format": "JSONLines", "column": field}),
        Spelled(yaml) => serde_saphyr::from_str(yaml).unwrap(),
    };
    super::export(body, &serde_json::from_value(layout).unwrap(), framed, members)
}

fn rows(dialect: Dialect, text: &str) -> Result<Vec<String>, Problem> {
    collect(|members| {
        dialect.read(text.as_bytes(), 1..=1, |place, it, _| {
            members.add(&it.unwrap_or_default(), place)
        })
    })
}

impl MemberSink for Vec<String> {
    fn push(&mut self, member: &[u8]) -> Result<(), Problem> {
        Vec::push(self, String::from_utf8(member.to_vec()).unwrap());
        Ok(())
    }
}

/// Gives one byte at a time, so that every boundary between reads is tried.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

fn collect<T>(
    parse: impl FnOnce(&mut Members) -> Result<T, SourceError>,
) -> Result<Vec<String>, Problem> {
    let mut sink = Vec::new();
    let parsed = parse(&mut Members::new(&mut sink, &AtomicBool::new(false)));
    parsed.map(|_| sink).map_err(|error| error.into_problem("It"))
}

fn read(syntax: Syntax, body: impl AsRef<[u8]>) -> Result<Vec<String>, Problem> {
    let whole = collect(|members| export(body.as_ref(), syntax, true, members));
    assert_eq!(whole, collect(|members| export(Trickle(body.as_ref()), syntax, true, members)));
    whole
}

#[track_caller]
fn assert_refused(syntax: Syntax, body: impl AsRef<[u8]>, words: &str) {
    let problem = read(syntax, body).unwrap_err();
    assert_eq!(problem.reason, Reason::SourceInvalid, "{problem}");
    assert!(problem.message.contains(words), "{problem}");
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    ::zstd::encode_all(text.as_bytes(), 1).unwrap()
}

#[test]
fn lines_are_trimmed_and_otherwise_kept_as_written() {
    let text = "\u{feff}{0A-1B}\r\n\r\n 00123\t\r1e5\n\u{a0}Zoë\u{a0}\n\u{feff}a,b c";
    assert_eq!(read(Lines, text).unwrap(), ["{0A-1B}", "00123", "1e5", "Zoë", "a,b c"]);
    assert_eq!(read(Lines, "<ann@example.com>").unwrap(), ["<ann@example.com>"]);
    assert_eq!(read(Lines, "").unwrap(), [""; 0]);
}

#[test]
fn a_bad_member_is_refused_with_its_line() {
    assert_refused(Lines, b"a\r\n\rZo\xeb\n", "line 3: this is not valid text");
    assert_refused(Lines, "a\nZo\u{fffd}", "line 2: this is not valid text");
    assert_refused(Lines, "a\0\n\0", "line 1: this is not valid text");
    assert_refused(Lines, b"\xff\xfea\0\n\0b", "line 2: this is not valid text");
    assert_refused(Lines, "a\nb\tc", r"line 2: the member holds the control character '\t'");
    assert_refused(Lines, "x".repeat(MEMBER_LIMIT + 1), "line 1: the member is longer");
    assert_eq!(read(Lines, "x".repeat(MEMBER_LIMIT)).unwrap().len(), 1);
}

#[test]
fn an_endless_line_or_quote_is_refused() {
    let endless = |start: &'static str, byte, syntax| {
        let body = start.as_bytes().chain(io::repeat(byte));
        collect(|members| export(body, syntax, true, members)).unwrap_err().message
    };
    assert!(endless("a\n", b'x', Lines).contains("line 2: this is longer than 1 MiB"));
    assert!(endless("id\n\"a", b'\n', Csv("id")).contains("line 2: a quote is not closed"));
}

#[test]
fn other_kinds_of_content_are_named() {
    for page in ["\n<!DOCTYPE html>", "<html lang=en>", "<?xml version", "<Error><Code>", "<h1>No"]
    {
        for syntax in [Lines, Csv("id"), JsonLines(None)] {
            assert_refused(syntax, page, "web page");
        }
    }
    for json in [r#"{"error":"expired"}"#, "[\n\"a\"\n]", r#"["a","b"]"#, "{\n", "[]"] {
        assert_refused(Lines, json, "this is JSON");
    }
    assert_refused(Csv("id"), "```csv\nid\n1\n```", "code fence");
    assert_refused(Csv("id"), b"PK\x03\x04\x14\0", "xlsx");
    assert_refused(Lines, gzip(b"PAR1\x15\x04"), "Parquet");
}

#[test]
fn compression_is_found_by_content() {
    let bodies = [
        [gzip("a\n"), gzip("b\n")].concat(),
        [zstd("a\n"), zstd("b\n")].concat(),
        [b"\x50\x2a\x4d\x18\0\0\0\0".to_vec(), zstd("a\nb\n")].concat(),
        gzip(gzip("a\nb")),
        gzip(b"\xfe\xff\0a\0\n\0b"),
    ];
    for body in bodies {
        assert_eq!(read(Lines, body).unwrap(), ["a", "b"]);
    }
}

#[test]
fn a_compressed_body_cut_at_any_byte_is_cut_short() {
    for body in [gzip("ann\nbob\ncat\n"), zstd("ann\nbob\ncat\n")] {
        for length in 4..body.len() {
            let problem = read(Lines, &body[..length]).unwrap_err();
            assert_eq!(problem.reason, Reason::SourceCutShort, "at {length}: {problem}");
        }
    }
}

#[test]
fn damage_and_a_wide_window_are_named() {
    let mut damaged = gzip("ann\n");
    let checksum = damaged.len() - 8;
    damaged[checksum] ^= 1;
    assert_refused(Lines, damaged, "damaged");

    let mut encoder = ::zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(27).unwrap();
    encoder.write_all(b"ann\n").unwrap();
    assert_refused(Lines, encoder.finish().unwrap(), "zstd window");
}

#[test]
fn csv_finds_its_header_and_delimiter() {
    for text in [
        "id\n1\n\n2",
        "name,id\nann,1\nbob,2\n",
        "name;id\r\na,b;1\r\n;\r\nbob;2\r\n",
        "name\tID \nann\t1\nbob\t2\n",
        "name|id\rann|1\rbob|2\r",
        "sep=;\nname;id\nann;1\nbob;2\n",
        "Export, \"May\n\n,,\nname,id,,\nann,1\nbob,2,,,\n",
        "ID\nsaved today\nname,id\nann,1\nbob,2\n",
        "Sorted by:,id\n\nid,name\n1,ann\n2,bob\n",
        "\"full\nname\",\"id\"\n\"a \"\"b\"\",\n\nc\",\"1\"\nbob, \"2\" \n",
        "ID,id\nx,1\ny,2\n",
        "Id,kind\n1,id\n2,id\n",
        "id,size\n1,5\"\n,6\n2,\n",
        "name,id\nann,1\n\u{feff}\"name\",\"id\"\nbob,2\n",
    ] {
        assert_eq!(read(Csv("id"), text).expect(text), ["1", "2"], "{text:?}");
    }
    assert_eq!(read(Csv("id"), "id\nauth0|7\n").unwrap(), ["auth0|7"]);
    assert_eq!(read(Csv("id"), "id,name\n").unwrap(), [""; 0]);
}

#[test]
fn csv_that_could_be_misread_is_refused() {
    for (text, words) in [
        ("", "without even a header"),
        ("Title\nuser;name\n1;ann\n", r#"no column "id". Set column to one of ["user", "name"]"#),
        ("id,id\n1,2\n", r#"line 1: "id" is there more than once"#),
        ("ID,Id\n1,2\n", "more than once"),
        ("id,name\n1,ann\n2\n", "line 3: the header has 2 cells and this row has 1"),
        ("name,id\nann, jr,1\n", "line 2: the header has 2 cells and this row has 3"),
        ("id,name\n1,\"ann\n2,bob\n", "line 2: a quote is not closed"),
        ("id,name\n1,\"ann\n2,bob\n3,\"cat\"\n", "line 2: a quote is not closed"),
        ("id\n\"1\"2\n", "line 2: a quote is not closed"),
        ("id\n\"1\n2\"\n", "line 2: the member holds the control character"),
        ("id,name\n1,ann\nname,id\nbob,2\n", "line 3: the header is repeated in another order"),
    ] {
        assert_refused(Csv("id"), text, words);
    }
}

#[test]
fn json_values_arrive_as_written() {
    let values = ["1234567890123456789", "1e5", "1.0", r#""00123""#, "null", r#""\u00e9""#];
    let expected = ["1234567890123456789", "1e5", "1.0", "00123", "é"];
    let objects = values.map(|value| format!(r#"{{"a": {{"id": 0}}, "I\u0044": {value} }}"#));
    assert_eq!(read(JsonLines(None), values.join("\n\n")).unwrap(), expected);
    assert_eq!(read(JsonLines(Some("id")), objects.join("\r\n")).unwrap(), expected);
    assert_eq!(read(JsonLines(Some("id")), r#"{"ID":1,"Id":2,"id":3,"iD":4}"#).unwrap(), ["3"]);
}

#[test]
fn json_without_one_clear_member_is_refused() {
    for (line, words) in [
        (r#"{"user":1}"#, r#"there is no field "id". Add it, or set column to one of ["user"]"#),
        (r#"{"id":1,"id":2}"#, r#""id" is there more than once"#),
        (r#"{"id":true}"#, "the member is a boolean"),
        (r#"{"id":[1]}"#, "the member is an array"),
        (r#"{"id":1}{"id":2}"#, "this is not one JSON value"),
        (r#"{"id":1"#, "this is not one JSON value"),
        ("7", "this is not a JSON object"),
    ] {
        let text = format!("{{\"id\":0}}\n{line}\n");
        assert_refused(JsonLines(Some("id")), text, &format!("line 2: {words}"));
    }
    assert_refused(JsonLines(None), r#"{"id":1}"#, "the member is an object");
}

#[test]
fn copy_text_is_unescaped_and_null_is_passed_over() {
    let mut text = b"a\\\\b\n\\N\nc\\r\\n\n<b>\n".to_vec();
    write_copy_row(&mut text, b"\\N\n");
    assert_eq!(
        rows(Dialect::Copy, str::from_utf8(&text).unwrap()).unwrap(),
        [r"a\b", "c", "<b>", r"\N"]
    );
}

#[test]
fn an_answer_of_clickhouse_is_whole_only_with_its_count() {
    let start = "{\n\"meta\":\n[\n{\n\"name\": \"a\",\n\"type\": \"String\"\n}\n],\n\"data\":\n[\n[\"x\"],\n[null]";
    let ending = |end: &str| rows(Dialect::JsonCompact, &format!("{start}{end}"));
    assert_eq!(ending("\n],\n\"rows\": 2\n}").unwrap(), ["x"]);
    for end in ["", "\n]", "\n],\n\"rows\": 3\n}"] {
        assert_eq!(ending(end).unwrap_err().reason, Reason::SourceCutShort, "{end}");
    }
    // Old servers end the answer in good order, each in their own way.
    let exception = "Code: 395. DB::Exception: boom";
    for end in [
        format!("\n],\n\"rows\": 2,\n\"exception\": \"{exception}\"\n}}"),
        format!(",\n[\"cu{exception}"),
    ] {
        assert!(ending(&end).unwrap_err().message.contains(exception), "{end}");
    }
}

#[test]
fn a_tools_markers_are_no_members() {
    let printed = [
        " id  | name\n-----+-----\n ann | a\n bob | b\n(2 rows)\n\n",
        " id\n-----\n ann\n bob\n(2 rows)\n",
        " id\n─────\n ann\n(1 row)\n\n id\n─────\n bob\n",
        "id\n--\nann\nbob\n\n(2 rows affected)\n",
        "+-----+\n| id  |\n+-----+\n| ann |\n| NULL |\n| bob |\n+-----+\n",
        "id,name\n--,----\nann,NULL\n\\N,c\nNULL,d\nbob,Total\n",
    ];
    for text in printed {
        assert_eq!(read(Csv("id"), text).unwrap(), ["ann", "bob"], "{text}");
    }
    assert_eq!(
        read(Lines, "\\N\nTotal\nNULL\nnull\n-5\n(a)\n").unwrap(),
        ["Total", "null", "-5", "(a)"]
    );
    assert_eq!(read(Csv("id"), "id\n\"NULL\"\n\"---\"\n").unwrap(), ["NULL", "---"]);
}

#[test]
fn a_marker_that_leaves_doubt_is_refused_by_line_unless_it_is_a_real_id() {
    assert_refused(Lines, "id\n-------\nann\n", "line 2: \"-------\" belongs to a printed table");
    assert_refused(Lines, "id\nann\n(1 row)\n", "line 3");
    assert_refused(Lines, "ann\nTOTAL\n\n", "line 2: the last row has \"TOTAL\"");
    assert_refused(Csv("id"), "name,id\nann,1\nGrand Total,1\n(2 rows)\n", "line 3");
    assert_refused(Csv("id"), "n,id\n1,ann\n1,Total:\n", "realIds");
    assert_refused(
        Csv("id"),
        "id\n--\nann\n(1 row)\n\nTime: 0.6 ms\n",
        "line 6: this follows the count",
    );
    assert_refused(Lines, "┌────┐\n│ id │\n└────┘\n", "line 1");
    let real = ["NULL", "-------", "Total"];
    let text = "NULL\n\\N\n-------\nTotal\n";
    assert_eq!(
        read(Spelled("{format: Lines, realIds: ['NULL', '-------', Total]}"), text).unwrap(),
        real
    );
    let csv = Spelled("{format: CSV, column: id, realIds: ['NULL', '-------', Total]}");
    assert_eq!(read(csv, format!("id\n{text}")).unwrap(), real);
}

#[test]
fn backslash_escapes_are_read_if_declared_and_are_named_if_not() {
    let escaped = Spelled("{format: CSV, column: id, escape: Backslash}");
    let rows = [
        (r#"u1,"the \"big\" one""#, "u1"),
        (r#"u2,"ends in a quote\"""#, "u2"),
        (r#""u\"3\\","a\",b""#, r#"u"3\"#),
        (r"u\,4,a\,b", "u,4"),
        ("u5,two\\\nlines", "u5"),
    ];
    for (row, id) in rows {
        let text = format!("id,note\n{row}\n\\N,\"\"\nCORP\\ann,\"x\ny\"\n\\\\N,\\N\n");
        assert_eq!(read(escaped, &text).unwrap(), [id, r"CORP\ann", r"\N"], "{row}");
    }
    for (row, _) in &rows[..4] {
        assert_refused(Csv("id"), format!("id,note\n{row}\nu9,\"x\"\n"), "Set escape to Backslash");
    }
    assert_refused(escaped, "id,note\nu1,\"open\\\"\n", "line 2: a quote is not closed");
}

#[test]
fn an_amplitude_document_must_be_whole() {
    let parse = |text: &str| collect(|members| amplitude(text.as_bytes(), members));
    let whole = r#"{"memberIds":["a",1234567890123456789],"other":{},"size":2}"#;
    assert_eq!(parse(whole).unwrap(), ["a", "1234567890123456789"]);
    for length in 0..whole.len() {
        assert_eq!(parse(&whole[..length]).unwrap_err().reason, Reason::SourceCutShort);
    }
    let huge = format!(r#"{{"size":1,"memberIds":["{}"]}}"#, "x".repeat(2 << 20));
    for text in [r#"{"size":0}"#, r#"{"memberIds":[]}"#, r#"{"size":0,"memberIds":["a"]}"#, &huge] {
        assert_eq!(parse(text).unwrap_err().reason, Reason::SourceInvalid);
    }
}

proptest! {
    #[test]
    fn any_well_formed_table_gives_its_column(
        rows in prop::collection::vec(("[a,;\"\n\t ]{0,200}", "[0-9][0-9,;\"|]{0,5}"), 0..20),
        delimiter in "[,;\t|]",
    ) {
        let cell = |text: &str| match text.contains(['"', '\n']) || text.contains(&delimiter) {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text.to_owned(),
        };
        let mut text = format!("note{delimiter}id\n");
        text.extend(rows.iter().map(|(note, id)| format!("{}{delimiter}{}\n", cell(note), cell(id))));
        let ids: Vec<_> = rows.into_iter().map(|(_, id)| id).collect();
        prop_assert_eq!(read(Csv("id"), text).unwrap(), ids);
    }
}
