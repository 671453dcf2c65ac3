//! What clients send on connecting.

use super::{Client, Failure};
use crate::{
    kinds::handoff::{parse::Command, wire::CLIENT_BYTES},
    store::redis::Stream,
};

const INFO: &str =
    "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nloading:0\r\nrole:master\r\n";

impl<S: Stream> Client<'_, S> {
    pub(super) fn log_in(&mut self, [user, password]: [&[u8]; 2]) -> Result<(), Failure> {
        if user != b"default" || blake3::hash(password) != self.gateway.settings.borrow().password {
            return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
        }
        (self.login_permit, self.wire.limit) = (None, CLIENT_BYTES);
        Ok(())
    }

    pub(super) async fn hello(
        &mut self,
        resp3: Option<bool>,
        login: Option<[&[u8]; 2]>,
    ) -> Result<(), Failure> {
        login.map_or(Ok(()), |login| self.log_in(login))?;
        if self.login_permit.is_some() {
            return Err("NOAUTH HELLO must be called with the client already authenticated, or with AUTH <user> <pass>".into());
        }
        let resp3 = resp3.unwrap_or(self.reply.resp3);
        if resp3 != self.reply.resp3 && self.relay.own.is_some() {
            self.ask_redis(&[b"HELLO", if resp3 { b"3" } else { b"2" }]).await?;
        }
        self.reply.resp3 = resp3;
        let reply = self.reply.map(7);
        reply.bulk("server").bulk("redis").bulk("version").bulk("7.0.0");
        reply.bulk("proto").integer(2 + u64::from(resp3)).bulk("id").integer(1);
        reply.bulk("mode").bulk("standalone").bulk("role").bulk("master").bulk("modules").array(0);
        Ok(())
    }

    /// Both 0 and its own number name the database that has the queues.
    pub(super) async fn select(&mut self, number: i64) -> Result<(), Failure> {
        let number = if number == 0 { self.gateway.database } else { number };
        let is_elsewhere = number != self.gateway.database;
        match &self.gateway.pass_through {
            None if is_elsewhere => {
                self.note_refusal(format!("SELECT {number}, which the gateway refused. Have it use database 0, which stands for that of redis.url.")).await;
                return Err(
                    "ERR the gateway has only database 0: spec.redis.url picks the one behind it"
                        .into(),
                );
            }
            Some(pass_through) if is_elsewhere || self.relay.is_elsewhere => {
                self.connect_to_redis(pass_through).await?;
                self.ask_redis(&[b"SELECT", number.to_string().as_bytes()]).await?;
                self.relay.is_elsewhere = is_elsewhere;
            }
            _ => {}
        }
        self.reply.status("OK");
        Ok(())
    }

    pub(super) fn answer_simply(&mut self, command: Command) {
        match command {
            Command::Ping(None) => self.reply.status("PONG"),
            Command::Ping(Some(text)) => self.reply.bulk(text),
            Command::Info => self.reply.bulk(INFO),
            Command::Catalogue => self.reply.array(0),
            Command::SetName(name) => {
                self.relay.name = Some(name[..name.len().min(256)].into());
                self.reply.status("OK")
            }
            _ => self.reply.status("OK"),
        };
    }
}
