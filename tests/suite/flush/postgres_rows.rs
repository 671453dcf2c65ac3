//! Guarantees 5 and 9 in Postgres: which rows are bad, and what the others are stored as.

use serde_json::json;

use super::rig::{LIST, Rig, Sink, push, row};
use crate::support::Postgres;

async fn rig_with(statements: &str) -> Rig<Postgres> {
    let mut rig = Rig::postgres().await;
    rig.large_batches();
    rig.sink.execute(statements).await;
    rig
}

async fn fields_at_fault(rig: &Rig<Postgres>) -> Vec<String> {
    rig.letters().await.iter().map(|it| it["field"].as_str().unwrap_or_default().into()).collect()
}

#[tokio::test]
async fn offset_in_a_timestamp_becomes_utc_at_any_depth_whatever_the_servers_zone() {
    let rig = rig_with(
        "alter database postgres set timezone = 'Asia/Tokyo'; create domain moment as timestamp(3); \
         create type visit as (at moment, page text); \
         alter table events add at timestamp, add ats moment[], add v visit[], add tz timestamptz, add span tsrange, add clock time, \
         add letter \"char\", add bytes bytea",
    )
    .await;
    let noon = "2026-03-01T12:00+09:00";
    let bad = [
        (json!({"at": "2026-03-01 12:00 Asia/Tokyo"}), "at"),
        (json!({"ats": format!("{{{noon}}}")}), "ats"),
        (json!({"span": format!("[{noon},)")}), "span"),
        (json!({"clock": "12:00+09"}), "clock"),
        (json!({"letter": "abc"}), "letter"),
        (json!({"bytes": [1, 2]}), "bytes"),
        (json!({"v": [{"extra": 1}]}), "v[].extra"),
    ];
    let good = [
        json!({"n": 0, "at": noon, "ats": [[noon, null]], "v": [{"at": noon}], "tz": "2026-03-01 12:00"}),
        json!({"n": 1, "at": "Sun, 01 Mar 2026 12:00:00 +0900", "span": "[2026-03-01 03:00Z,)"}),
        json!({"n": 2, "at": "March 1 2026 3:00 AM", "clock": "12:00"}),
    ];
    let elements = bad.iter().map(|it| &it.0).chain(&good).map(|it| it.to_string());
    push(&rig.redis, LIST, &Vec::from_iter(elements)).await;
    rig.flush_all().await;

    assert_eq!(fields_at_fault(&rig).await, bad.map(|it| it.1));
    assert_eq!(rig.sink.column("select at from events").await, ["2026-03-01 03:00:00"; 3]);
    let deep = "select (ats[1][1] = at and (v[1]).at = at and tz = '2026-03-01 12:00Z') from events where n = 0";
    assert_eq!(rig.sink.value(deep).await, "t");
}

#[tokio::test]
async fn nul_is_a_fault_only_where_it_cannot_be_stored() {
    let mut rig = rig_with("alter table events add raw json, add parsed jsonb").await;
    rig.flush.set(json!({"unknownFields": "Ignore"}));
    let elements = [
        r#"{"text":"a\u0000"}"#,
        r#"{"parsed":{"k":"\u0000"}}"#,
        r#"{"text":"\ud83d"}"#,
        r#"{"n":0,"raw":{"k": "\u0000"}}"#,
        r#"{"n":1,"raw":"text","dropped\u0000":"\u0000"}"#,
        r#"{"n":2,"raw":null,"text":"\\u0000 \ud83d\ude00"}"#,
    ];
    push(&rig.redis, LIST, &elements).await;
    rig.flush_all().await;
    assert_eq!(fields_at_fault(&rig).await, ["text", "parsed", "text"]);
    let stored = rig.sink.column("select coalesce(raw::text, text) from events order by n").await;
    assert_eq!(stored, [r#"{"k": "\u0000"}"#, r#""text""#, r"\u0000 😀"]);
}

#[tokio::test]
async fn column_of_a_not_null_domain_that_only_some_rows_set_takes_one_statement() {
    let rig = rig_with(
        "create domain code as varchar(3) not null default 'new'; alter table events add state code",
    )
    .await;
    let element = |n| if n % 2 == 0 { row(n) } else { format!(r#"{{"n":{n},"state":"old"}}"#) };
    push(&rig.redis, LIST, &Vec::from_iter((0..4000).map(element))).await;
    rig.flush_all().await;
    let stored = "select count(distinct xmin::text) || ' ' || count(*) filter (where state = 'new') from events";
    assert_eq!(rig.sink.value(stored).await, "1 2000");

    push(&rig.redis, LIST, &[r#"{"state":null}"#, r#"{"state":"long"}"#, &row(4000)]).await;
    rig.flush_all().await;
    assert_eq!(fields_at_fault(&rig).await, ["state", "state"]);
}

const GUARDED: &str = "
    create table kinds as select 1 as small;
    create table audit (n bigint);
    create function guard() returns trigger language plpgsql security definer as $$ begin
        if new.small is not null then select small into strict new.small from kinds where small = new.small; end if;
        if new.text like 'raise %' then raise 'no' using errcode = substr(new.text, 7); end if;
        if new.text = 'lost' then insert into nowhere values (1); end if;
        insert into audit values (new.n);
        return new;
    end $$;
    create trigger guard before insert on events for each row execute function guard();
    alter table events add primary key (n), add parent bigint references events deferrable initially deferred,
        add at date, enable row level security;
    create policy own on events with check (text is distinct from 'theirs');
    create user app password 'pw'; grant insert on events to app; grant create on schema public to app";

async fn guarded_rig() -> Rig<Postgres> {
    let mut rig = rig_with(GUARDED).await;
    rig.flush.secrets["sink"] =
        format!("postgres://app:pw@127.0.0.1:{}/postgres", rig.sink.port()).into();
    rig
}

#[tokio::test]
async fn row_that_postgres_refuses_is_one_dead_letter_whatever_the_code() {
    let rig = guarded_rig().await;
    let bad = [
        (r#"{"n":-1,"text":"lost"}"#, ""),
        (r#"{"n":-2,"text":"raise 53100"}"#, ""),
        (r#"{"n":-3,"text":"raise 57014"}"#, ""),
        (r#"{"n":-4,"parent":999}"#, ""),
        (r#"{"n":0}"#, ""),
        (r#"{"text":"no key"}"#, "n"),
        (r#"{"n":-5,"small":1,"at":"2026-13-01"}"#, "at"),
        (r#"{"n":-6,"small":2}"#, ""),
        (r#"{"n":-7,"text":"theirs"}"#, ""),
    ];
    for ((element, _), n) in bad.iter().zip(0..) {
        push(&rig.redis, LIST, &[element, &*row(n)]).await;
        rig.flush.once().await.success();
    }
    assert_eq!(fields_at_fault(&rig).await, bad.map(|it| it.1));
    assert_eq!(rig.letters().await[6]["value"], r#""2026-13-01""#);

    // These need no later row to count as bad.
    push(&rig.redis, LIST, &[bad[7].0, bad[8].0]).await;
    rig.flush.once().await.success();
    rig.assert_flushed(0..9).await;
    assert_eq!(
        (rig.dead().await, rig.sink.value("select count(*) from audit").await),
        (11, "9".into())
    );
}

#[tokio::test]
async fn broken_trigger_and_held_lock_make_no_dead_letter() {
    let rig = guarded_rig().await;
    rig.push(0..1).await;
    rig.flush_all().await;
    rig.sink.execute("alter table audit rename to away").await;
    for (numbers, waiting) in [(1..2, 1), (2..300, 299)] {
        rig.push(numbers).await;
        let output = rig.flush.once().await.failure();
        assert!(output.contains("SinkFailed") && output.contains("audit"), "{output}");
        assert_eq!((rig.waiting().await, rig.dead().await), (waiting, 0));
    }

    rig.sink
        .execute("alter table away rename to audit; alter user app set lock_timeout = 50")
        .await;
    let mut blocker = rig.sink.connect().await;
    sqlx::raw_sql("begin; lock audit").execute(&mut blocker).await.unwrap();
    assert!(rig.flush.once().await.failure().contains("lock timeout"));
    drop(blocker);
    rig.flush_all().await;
    assert_eq!((rig.sink.numbers().await, rig.dead().await), (Vec::from_iter(0..300), 0));
}

#[tokio::test]
async fn weir_refuses_no_simple_value_that_postgres_reads_faithfully() {
    let types =
        ["smallint", "bigint", "numeric", "real", "uuid", "date", "timestamp", "timestamptz"];
    let columns = types.map(|it| format!("add c_{it} {it}")).join(", ");
    let rig =
        rig_with(&format!("alter table events {columns}; create table oracle (like events)")).await;
    let values = json!([
        -32768,
        32767,
        32768,
        i64::MIN,
        1.5,
        20260301,
        true,
        null,
        [1],
        "",
        " 7 ",
        "0x1F",
        "1_000",
        "1e3",
        "NaN",
        "-Infinity",
        "soon",
        "epoch",
        "2024-02-29",
        "2026-02-29",
        "2026-03-01 24:00:00",
        "March 1 2026",
        "0001-02-29 BC",
        "{a0eebc99-9c0b4ef8-bb6d6bb9-bd380a11}",
        "a0eebc99",
    ]);
    let pairs =
        types.iter().flat_map(|it| values.as_array().unwrap().iter().map(move |value| (it, value)));
    let rows = pairs.zip(0..).map(|((it, value), n)| format!(r#"{{"n":{n},"c_{it}":{value}}}"#));
    let rows = Vec::from_iter(rows.chain([row(999)]));
    let load = format!(
        "do $do$ declare one json; begin for one in select json_array_elements($json$[{}]$json$) loop begin \
         insert into oracle select * from json_populate_record(null::oracle, one); \
         exception when others then end; end loop; end $do$",
        rows.join(",")
    );
    rig.sink.execute(&load).await;
    push(&rig.redis, LIST, &[r#"{"c_timestamptz":1709780401}"#]).await;
    push(&rig.redis, LIST, &rows).await;
    rig.flush.once().await.success();
    let all =
        async |table| rig.sink.column(&format!("select t::text from {table} t order by n")).await;
    assert_eq!(all("events").await, all("oracle").await);
}
