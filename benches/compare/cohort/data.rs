//! Versions of a cohort: runs of numbers, each spelled as a UUID that shows no order.

use std::{
    fs::File,
    io::{BufWriter, Write},
    ops::Range,
    path::Path,
};

use redis::cmd;

use crate::support::Redis;

#[derive(Clone)]
pub struct Version(pub Range<u64>);

impl Version {
    pub fn len(&self) -> u64 {
        self.0.end - self.0.start
    }

    /// The same size, with `percent` of the members replaced.
    pub fn churned(&self, percent: u64) -> Self {
        let step = self.len() * percent / 100;
        Self(self.0.start + step..self.0.end + step)
    }

    pub fn members(&self) -> impl Iterator<Item = uuid::fmt::Hyphenated> + use<> {
        self.0.clone().map(member)
    }

    pub fn write_lines(&self, path: &Path) {
        let mut file = BufWriter::new(File::create(path).unwrap());
        self.members().for_each(|member| writeln!(file, "{member}").unwrap());
        // Otherwise the kernel writes it out during a timed run.
        file.into_inner().unwrap().sync_all().unwrap();
    }

    /// Checks the size of the set, and both indexes on a sample that reaches past both ends.
    pub async fn check(&self, redis: &Redis, name: &str, cohort: &str) {
        let set = format!("{name}:cohort:{cohort}");
        assert_eq!(redis.query::<u64>(&["SCARD", &set]).await, self.len());
        let sample = (0..self.0.end + self.len() / 10).step_by(1 + self.len() as usize / 5000);
        let mut reads = redis::pipe();
        for member in sample.clone().map(|number| member(number).to_string()) {
            reads.add_command(cmd("SISMEMBER").arg(&set).arg(&member).take());
            reads.add_command(
                cmd("SISMEMBER").arg(format!("{name}:member:{member}")).arg(cohort).take(),
            );
        }
        let found: Vec<bool> = reads.query_async(&mut redis.connect().await).await.unwrap();
        assert!(found.into_iter().eq(sample.flat_map(|number| [self.0.contains(&number); 2])));
    }
}

fn member(number: u64) -> uuid::fmt::Hyphenated {
    uuid::Uuid::from_u128(xxhash_rust::xxh3::xxh3_128(&number.to_le_bytes())).hyphenated()
}
