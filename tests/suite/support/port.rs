//! Loopback ports that stay ours while a server is down.

use std::net::{Ipv4Addr, UdpSocket};

use tokio::net::TcpSocket;

/// A reserved TCP port. Holding the UDP port of the same number keeps other tests off it.
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let attempt = |_| {
            // Below the range from which the kernel picks ports for outgoing connections.
            let number = fastrand::u16(20000..32000);
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            // It must not listen: a child that another thread forks now holds it until its exec.
            let probe = TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).ok()?;
            probe.bind((Ipv4Addr::LOCALHOST, number).into()).ok()?;
            Some(Self { number, _claim: claim })
        };
        (0..1000).find_map(attempt).expect("a free loopback port")
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}
