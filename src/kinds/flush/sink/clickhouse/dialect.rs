//! How this server would read JSON, under the user's profile and the spec's settings.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::client::Client;
use crate::api::Problem;

/// Settings that can change how a value is read.
const READING: &str =
    "^(input_format_|type_json_|json_type_|date_time_(input_format|overflow_behavior))";

/// Those whose defaults matter too, since they differ between versions or are on.
const WANTED: &str = "^date_time_|matching_mode|skip_unknown|try_infer_date|as_raw_value";

/// Those among them that the encoder follows, that Weir pins, or that are for other formats.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    let followed = "^date_time_|matching|as_raw_value|unknown_keys|unnecessary|infer|max_depth";
    let pinned = "skip_unknown_fields|allow_errors|parallel_parsing|max_block|connection_handling";
    let formats = "arrow|avro|bson|capn|csv|custom|excel|hive|msgpack|mysql|orc|parquet|protobuf|tsv|values|with";
    Regex::new(&format!("{followed}|{pinned}|^input_format_({formats})_"))
        .expect("it is a constant")
});

/// What the encoder must know to read values as the server would.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    /// The zone of a column that names none.
    pub zone: String,
    /// Whether `DateTime64` and `Date32` hold the years 0 to 9999. Older servers hold 1900 to 2299.
    pub has_wide_times: bool,
    pub has_wide_dates: bool,
    /// Whether a setting is in force that only the server's own parser follows.
    pub needs_server: bool,
    pub drops_unknown_fields: bool,
    pub ignores_case: bool,
    pub guesses_times: bool,
    pub saturates_times: bool,
    pub numbers_are_ticks: bool,
    pub infers_dates: bool,
    pub imports_nested: bool,
    pub skips_duplicates: bool,
    pub empty_is_default: bool,
    pub maps_are_arrays: bool,
}

#[derive(Deserialize)]
struct Setting {
    name: String,
    value: String,
    is_changed: u8,
}

#[derive(Deserialize)]
struct Calendar {
    zone: String,
    last_time: String,
    last_date: String,
}

impl Dialect {
    /// Asks the server, under the `settings` of an insert.
    pub async fn ask(client: &Client, settings: &str) -> Result<Self, Problem> {
        let all = format!(
            "SELECT name, value, toUInt8(value != `default`) AS is_changed FROM system.settings WHERE match(name, '{READING}') AND (is_changed OR match(name, '{WANTED}'))"
        );
        let calendar = "SELECT timezone() AS zone, \
            toString(toDateTime64OrZero('9999-06-01 00:00:00', 0, 'UTC')) AS last_time, \
            toString(toDate32OrZero('9999-06-01')) AS last_date";
        let (all, calendar): (Vec<Setting>, Vec<Calendar>) = tokio::try_join!(
            client.query_with(all, settings, &[]),
            client.query_with(calendar.into(), settings, &[])
        )
        .map_err(|error| client.explain(&error))?;

        let value = |name: &str| all.iter().find(|it| it.name == name).map_or("", |it| &it.value);
        let is_on = |name: &str| value(&format!("input_format_{name}")) == "1";
        let matching = value("input_format_column_name_matching_mode");
        Ok(Self {
            zone: calendar.iter().map(|it| it.zone.as_str()).collect(),
            has_wide_times: calendar.iter().any(|it| it.last_time.starts_with("9999")),
            has_wide_dates: calendar.iter().any(|it| it.last_date.starts_with("9999")),
            needs_server: all.iter().any(|it| it.is_changed == 1 && !HARMLESS.is_match(&it.name)),
            drops_unknown_fields: is_on("skip_unknown_fields"),
            ignores_case: ["auto", "ignore_case"].contains(&matching)
                || is_on("json_case_insensitive_column_matching"),
            guesses_times: value("date_time_input_format").starts_with("best_effort"),
            saturates_times: value("date_time_overflow_behavior") == "saturate",
            numbers_are_ticks: is_on("read_datetime_number_as_raw_value"),
            infers_dates: is_on("try_infer_dates") || is_on("try_infer_datetimes"),
            imports_nested: is_on("import_nested_json"),
            skips_duplicates: is_on("skip_duplicated_fields"),
            empty_is_default: is_on("json_empty_as_default"),
            maps_are_arrays: is_on("json_map_as_array_of_tuples"),
        })
    }
}
