//! Amplitude's cohort document, parsed as a stream: `{lastModified, size, memberIds: [...]}`.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader, Read},
};

use serde::{
    Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::{Flaw, Place, lines::LINE_LIMIT, unpack};
use crate::kinds::cohort::source::{error::SourceError, members::Members};

/// Reads the members of a cohort, and returns its `lastModified`.
pub fn amplitude(body: impl Read, members: &mut Members) -> Result<Option<i64>, SourceError> {
    let since_member = Cell::new(0);
    // The closing brace marks the end, so the transport need not.
    let text = Bounded { text: unpack::text(body, true)?, since_member: &since_member };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    let mut ids = Ids { members, since_member: &since_member, received: 0, failure: None };
    let parsed = parser.deserialize_map(Document(&mut ids));
    match parsed.and_then(|summary| parser.end().map(|()| summary)) {
        Ok((size, modified)) if size == ids.received => Ok(modified),
        Ok((announced, _)) => Err(SourceError::Miscounted { announced, received: ids.received }),
        Err(error) if error.is_io() || error.is_eof() => Err(io::Error::from(error).into()),
        Err(_) => Err(ids.failure.unwrap_or(Flaw::NotACohort.into())),
    }
}

/// serde_json holds a whole string in memory, however long. This fails before one grows large.
struct Bounded<'a, R> {
    text: R,
    since_member: &'a Cell<usize>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.since_member.get() > LINE_LIMIT {
            return Err(io::Error::other(SourceError::from(Flaw::NotACohort)));
        }
        self.text.read(buffer).inspect(|length| self.since_member.update(|sum| sum + length))
    }
}

struct Document<'a, 'b, 'c>(&'a mut Ids<'b, 'c>);

impl<'de> Visitor<'de> for Document<'_, '_, '_> {
    /// `size` and `lastModified`.
    type Value = (u64, Option<i64>);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a cohort")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut size, mut modified, mut listed) = (None, None, false);
        while let Some(name) = fields.next_key::<String>()? {
            match &*name {
                "size" => size = fields.next_value()?,
                "lastModified" => modified = fields.next_value()?,
                "memberIds" => listed = fields.next_value_seed(List(self.0)).map(|()| true)?,
                _ => fields.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        let size = size.filter(|_| listed).ok_or(A::Error::missing_field("size or memberIds"))?;
        Ok((size, modified))
    }
}

struct List<'a, 'b, 'c>(&'a mut Ids<'b, 'c>);

impl<'de> DeserializeSeed<'de> for List<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for List<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of ids")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(&mut *self.0)?.is_some() {}
        Ok(())
    }
}

/// Takes one id each time that it is visited.
struct Ids<'a, 'b> {
    members: &'a mut Members<'b>,
    since_member: &'a Cell<usize>,
    received: u64,
    /// serde's errors carry only text, so the typed one waits here.
    failure: Option<SourceError>,
}

impl<'de> DeserializeSeed<'de> for &mut Ids<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl Visitor<'_> for &mut Ids<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an id")
    }

    fn visit_str<E: Error>(self, id: &str) -> Result<(), E> {
        self.received += 1;
        self.since_member.set(0);
        let place = Place { unit: "id", number: self.received };
        self.members.add(id.as_bytes(), place).map_err(|error| {
            self.failure = Some(error);
            E::custom("the id was refused")
        })
    }

    fn visit_u64<E: Error>(self, id: u64) -> Result<(), E> {
        self.visit_str(&id.to_string())
    }
}
