//! Sending a command to the master of its slot, through redirections and a flushed script cache.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use redis::{
    Cmd, ErrorKind, FromRedisValue, ServerErrorKind as Server, Value, cluster_routing::Slot, cmd,
};

use super::{Address, Node, Redis, Script};
use crate::{api::Problem, store::Backoff};

/// With the pauses below, a slot that is being moved is waited for about ten seconds.
const ATTEMPTS: usize = 30;

impl Redis {
    /// Runs a command whose keys are in the slot of `key`.
    pub async fn query<T: FromRedisValue>(&self, key: &[u8], command: &Cmd) -> Result<T, Problem> {
        self.route(Slot::for_key(key), None, |_| command.clone()).await
    }

    /// Runs the command that `build` makes for whichever node turns out to serve `slot`.
    pub(in crate::store) async fn route<T: FromRedisValue>(
        &self,
        slot: Slot,
        script: Option<&Script>,
        build: impl Fn(&Node) -> Cmd,
    ) -> Result<T, Problem> {
        let mut node = self.master_of_slot(slot).await?;
        let mut asking = false;
        let mut pauses = None;
        for _ in 1..ATTEMPTS {
            let error = match send(&node, build(&node), asking).await {
                Err(error) => error,
                reply => return node.decode(reply),
            };
            match (error.kind(), error.redirect_node(), script) {
                (ErrorKind::Server(Server::NoScript), _, Some(script)) => {
                    script.load(&node).await?
                }
                (ErrorKind::Server(kind), Some((target, _)), _) if self.is_cluster() => {
                    asking = kind == Server::Ask;
                    if !asking {
                        self.forget_layout();
                    }
                    node = self.master(&redirection(target, node.address())).await?;
                }
                (ErrorKind::Server(Server::TryAgain), ..) => {
                    let (first, longest) = (Duration::from_millis(10), Duration::from_millis(500));
                    let pause =
                        pauses.get_or_insert_with(|| Backoff::new(first, longest)).next_pause();
                    tokio::time::sleep(pause).await;
                    (node, asking) = (self.master_of_slot(slot).await?, false);
                }
                _ => {
                    if node.is_broken() {
                        self.forget_layout();
                    }
                    return Err(node.explain(&error));
                }
            }
        }
        node.decode(send(&node, build(&node), asking).await)
    }

    /// Runs one command for each of `slots`, in one round trip to each master, and returns the replies
    /// in order. `build` makes the command at an index for the node that gets it.
    pub async fn route_each<T: FromRedisValue>(
        &self,
        slots: &[Slot],
        script: Option<&Script>,
        build: impl Fn(usize, &Node) -> Cmd,
    ) -> Result<Vec<T>, Problem> {
        let layout = self.layout().await?;
        let mut shares = HashMap::<&Address, Vec<usize>>::new();
        for (index, slot) in slots.iter().enumerate() {
            shares.entry(layout.master_of(*slot)).or_default().push(index);
        }
        let build = &build;
        let sent = shares.into_iter().map(|(address, share)| async move {
            let node = self.master(address).await?;
            let mut commands = redis::Pipeline::with_capacity(share.len());
            for index in &share {
                commands.add_command(build(*index, &node));
            }
            let replies = node.send_all(&commands).await.map_err(|error| node.explain(&error))?;
            let mut decoded = Vec::with_capacity(share.len());
            for (index, reply) in share.into_iter().zip(replies) {
                let reply = match reply.extract_error() {
                    Err(error) if did_not_run(error.kind()) => {
                        self.route(slots[index], script, |node| build(index, node)).await?
                    }
                    reply => node.decode(reply)?,
                };
                decoded.push((index, reply));
            }
            Ok::<_, Problem>(decoded)
        });
        let mut replies = Vec::with_capacity(slots.len());
        for share in join_all(sent).await {
            replies.extend(share.inspect_err(|_| self.forget_layout())?);
        }
        replies.sort_by_key(|(index, _)| *index);
        Ok(replies.into_iter().map(|(_, reply)| reply).collect())
    }
}

async fn send(node: &Node, command: Cmd, asking: bool) -> redis::RedisResult<Value> {
    if !asking {
        return node.send(&command).await;
    }
    let mut replies =
        node.send_all(redis::pipe().add_command(cmd("ASKING")).add_command(command)).await?;
    replies.pop().unwrap_or(Value::Nil).extract_error()
}

fn did_not_run(kind: ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::Server(Server::NoScript | Server::Moved | Server::Ask | Server::TryAgain)
    )
}

/// A redirection with no host means the host that sent it.
fn redirection(target: &str, from: &Address) -> Address {
    let (host, port) = target.rsplit_once(':').unwrap_or((target, ""));
    Address::new(if host.is_empty() { &from.host } else { host }, port.parse().unwrap_or(from.port))
}
