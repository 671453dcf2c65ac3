//! Writing names into ClickHouse's SQL, and reading the little of it that the checks need.
//! What is read was printed by the server, so its form is regular.

use std::sync::LazyLock;

use regex::Regex;

/// A string, a quoted name, a word with or without a bracket after it, or one other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|\w+\(?|\S").expect("it is a constant")
});

/// Functions that give another value when the same row is inserted again.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"rand\w*|now\w*|today|yesterday|generate\w+|cur(rent_?)?(date|time)\w*|utc_?timestamp|rownumberin\w+|blocknumber|dictget\w*|hostname|queryid|uptime";
    Regex::new(&format!(r"(?i)^({names})\($")).expect("it is a constant")
});

pub fn identifier(name: &str) -> String {
    quote(name, '`')
}

pub fn literal(text: &str) -> String {
    quote(text, '\'')
}

fn quote(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace('\\', r"\\").replace(mark, &format!("\\{mark}")))
}

pub fn tokens(sql: &str) -> Vec<&str> {
    TOKEN.find_iter(sql).map(|token| token.as_str()).collect()
}

/// The text of a name or of a string.
pub fn unquote(token: &str) -> String {
    let Some(inner) = token.strip_prefix(['`', '\'']).and_then(|it| it.strip_suffix(['`', '\'']))
    else {
        return token.into();
    };
    let (mut text, mut chars) = (String::new(), inner.chars());
    while let Some(c) = chars.next() {
        text.push(match if c == '\\' { chars.next().ok_or(c) } else { Err(c) } {
            Ok('n') => '\n',
            Ok('t') => '\t',
            Ok('r') => '\r',
            Ok(c) | Err(c) => c,
        });
    }
    text
}

/// The first call in `expression` whose value changes from one insert to the next.
pub fn volatile_call<'a>(expression: &[&'a str]) -> Option<&'a str> {
    expression.iter().copied().find(|token| VOLATILE.is_match(token))
}

/// The words in `expression` that may name columns.
pub fn names<'a>(expression: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    expression.iter().filter(|it| !it.starts_with('\'') && !it.ends_with('(')).map(|it| unquote(it))
}

/// The arguments of the call that `tokens` start with.
pub fn arguments<'a, 't>(tokens: &'a [&'t str]) -> Vec<&'a [&'t str]> {
    let (mut arguments, mut start, mut depth) = (Vec::new(), 1, 0);
    for (index, token) in tokens.iter().enumerate() {
        depth += nesting(token);
        if depth == 0 || (depth == 1 && *token == ",") {
            arguments.extend(tokens.get(start..index));
            start = index + 1;
        }
        if depth == 0 {
            break;
        }
    }
    arguments
}

/// The expression that `select` names `alias`.
pub fn aliased<'a, 't>(select: &'a [&'t str], alias: &str) -> Option<&'a [&'t str]> {
    let end = select.windows(2).position(|pair| pair[0] == "AS" && unquote(pair[1]) == alias)?;
    let mut depth = 0;
    let before = select[..end].iter().rposition(|token| {
        depth -= nesting(token);
        depth < 0 || (depth == 0 && [",", "SELECT", "WITH"].contains(token))
    });
    Some(&select[before.map_or(0, |index| index + 1)..end])
}

/// The value of a numeric or boolean setting in a table's engine clause.
pub fn setting(engine: &str, name: &str) -> Option<u64> {
    let tokens = tokens(engine);
    let settings = &tokens[tokens.iter().rposition(|token| *token == "SETTINGS")?..];
    let found = settings.windows(3).find(|it| it[0] == name && it[1] == "=")?;
    let value = unquote(found[2]).to_lowercase();
    value.parse().ok().or(value.parse::<bool>().ok().map(u64::from))
}

/// The database and the table after `TO` in a view's definition.
pub fn view_target(create: &str) -> Option<(String, String)> {
    let tokens = tokens(create);
    let head = tokens.split(|token| ["(", "AS", "ENGINE"].contains(token)).next()?;
    let found = head.windows(4).find(|it| it[0] == "TO" && it[2] == ".")?;
    Some((unquote(found[1]), unquote(found[3])))
}

fn nesting(token: &str) -> i32 {
    i32::from(token.ends_with(['(', '['])) - i32::from([")", "]"].contains(&token))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_strings_are_not_taken_for_syntax() {
        let view = r"CREATE MATERIALIZED VIEW d.`TO` TO `a.b`.`c\`d` (`n` UInt8) AS SELECT 1";
        assert_eq!(view_target(view), Some(("a.b".into(), "c`d".into())));
        assert_eq!(volatile_call(&tokens("concat('now()', `now(`, known(x))")), None);
        assert_eq!(setting("MergeTree ORDER BY 'SETTINGS w = 5' SETTINGS x = 1", "w"), None);
    }

    #[test]
    fn an_alias_and_an_argument_reach_to_their_own_comma() {
        let select = tokens("SELECT now() AS a, f(x, [y, z]) AS b FROM t");
        assert_eq!(aliased(&select, "b").unwrap().concat(), "f(x,[y,z])");
        let call = tokens("Distributed('c', 'd', 't', h(a, b)) SETTINGS s = 1");
        assert_eq!(arguments(&call)[3].concat(), "h(a,b)");
    }
}
