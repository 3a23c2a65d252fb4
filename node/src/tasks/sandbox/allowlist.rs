//! Which hosts and addresses a sandbox or a web verb may reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rove_runtime::prelude::*;

const USUAL_PORTS: [u16; 2] = [80, 443];
/// IANA's special-purpose blocks, multicast, and the address of Azure's host agent.
const NOT_PUBLIC_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

#[derive(Debug, Clone)]
pub(crate) struct Allowlist {
    /// `None`: any host.
    public: Option<Vec<String>>,
    private: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HostAccess {
    Unlisted,
    IfPublic,
    Anywhere,
}

impl Allowlist {
    pub(crate) fn of(settings: &Settings) -> Result<Self> {
        let public = Some(settings.get(settings::SANDBOX_HOSTS)?);
        Ok(Self { public, private: settings.get(settings::SANDBOX_PRIVATE_HOSTS)? })
    }

    pub(crate) fn of_web(settings: &Settings) -> Result<Self> {
        Ok(Self { public: None, private: settings.get(settings::WEB_PRIVATE_HOSTS)? })
    }

    pub(crate) fn judge(&self, host: &str, port: u16) -> HostAccess {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let has = |list: &[String]| list.iter().any(|entry| covers(&entry.trim().to_ascii_lowercase(), &host, port));
        match (has(&self.private), self.public.as_deref().is_none_or(has)) {
            (true, _) => HostAccess::Anywhere,
            (false, true) => HostAccess::IfPublic,
            (false, false) => HostAccess::Unlisted,
        }
    }
}

impl HostAccess {
    /// Checks every address, since a connection may go to any of them.
    pub(crate) fn admits(self, addresses: &[SocketAddr]) -> bool {
        self == Self::Anywhere || self == Self::IfPublic && addresses.iter().all(|it| is_public(it.ip()))
    }
}

/// An entry is `HOST` or `*.DOMAIN`, for ports 80 and 443, or either with `:PORT`.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let with_port = entry.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse::<u16>().ok()?)));
    let (name, has_port) = match with_port {
        Some((name, listed)) => (name, port == listed),
        None => (entry, USUAL_PORTS.contains(&port)),
    };
    has_port && name.strip_prefix('*').filter(|it| it.starts_with('.')).map_or(name == host, |it| host.ends_with(it))
}

pub(crate) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_within =
        |(block, bits): &([u8; 4], u32)| (address.to_bits() ^ u32::from_be_bytes(*block)) >> (32 - bits) == 0;
    !NOT_PUBLIC_V4.iter().any(is_within)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 addresses, which are all that some networks have.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4((address.to_bits() as u32).into()),
        // Teredo and other protocols, 6to4, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x2002, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_address_is_known_in_each_of_its_spellings() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 127.255.255.254 169.254.169.254 172.16.0.1 172.31.255.255 \
            192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::7f00:1 \
            64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        let public = "1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 ::ffff:1.1.1.1 64:ff9b::101:101 2606:4700::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn an_entry_covers_its_host_and_ports_and_no_lookalike() {
        let public = ["Example.test", "*.cdn.test", "odd.test:8443", "*"].map(String::from).into();
        let allowlist = Allowlist { public: Some(public), private: vec!["mirror.test".into()] };
        for (host, port) in [("example.TEST.", 443), ("example.test", 80), ("a.b.cdn.test", 443), ("odd.test", 8443)] {
            assert_eq!(allowlist.judge(host, port), HostAccess::IfPublic, "{host}:{port}");
        }
        let others = ["a.example.test", "example.test.evil.test", "xcdn.test", "cdn.test", "odd.test", "1.1.1.1"];
        for (host, port) in others.map(|host| (host, 443)).into_iter().chain([("example.test", 22)]) {
            assert_eq!(allowlist.judge(host, port), HostAccess::Unlisted, "{host}:{port}");
        }
        assert_eq!(allowlist.judge("mirror.test", 443), HostAccess::Anywhere);
    }
}
