//! Where a channel listens or connects.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io, vec};

use crate::ChannelError;

/// One end of a channel. As text: `127.0.0.1:80`, `[::1]:80`, `example.org:80`,
/// `unix:/run/app.sock` or `local:name`.
#[doc(alias = "SocketAddress")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// An IP address and port.
    Inet(SocketAddr),
    /// A host name, still to be looked up, and a port.
    Host(String, u16),
    /// The path of a Unix stream socket. Empty for an unnamed one.
    #[doc(alias = "DomainSocketAddress")]
    Unix(PathBuf),
    /// A name within this process. Local channels need no selector, and work on any loop.
    #[doc(alias = "LocalAddress", alias = "LocalChannel", alias = "LocalServerChannel")]
    Local(String),
}

impl Address {
    /// The IP address and port, if that is what this is.
    pub fn inet(&self) -> Option<SocketAddr> {
        match self {
            Self::Inet(address) => Some(*address),
            _ => None,
        }
    }
}

impl FromStr for Address {
    type Err = ChannelError;

    fn from_str(text: &str) -> Result<Self, ChannelError> {
        if let Ok(address) = text.parse() {
            return Ok(Self::Inet(address));
        }
        let invalid = |problem| Err(ChannelError::InvalidAddress { text: text.into(), problem });
        match text.split_once(':') {
            None | Some((_, "")) => invalid("expected HOST:PORT, unix:PATH or local:NAME"),
            Some((kind, path)) if kind.eq_ignore_ascii_case("unix") => Ok(Self::Unix(path.into())),
            Some((kind, name)) if kind.eq_ignore_ascii_case("local") => {
                Ok(Self::Local(name.into()))
            }
            Some((_, rest)) if rest.contains(':') => invalid("expected HOST:PORT, or [IPV6]:PORT"),
            Some(("", _)) => invalid("the host is missing; 0.0.0.0 means every interface"),
            Some((host, port)) => match port.parse() {
                Ok(port) => Ok(Self::Host(host.into(), port)),
                Err(_) => invalid("the port must be a number from 0 to 65535"),
            },
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inet(address) => address.fmt(f),
            Self::Host(host, port) => write!(f, "{}:{port}", host.escape_debug()),
            // A Unix peer chooses its own path, line breaks and all.
            Self::Unix(path) => write!(f, "unix:{}", path.to_string_lossy().escape_debug()),
            Self::Local(name) => write!(f, "local:{}", name.escape_debug()),
        }
    }
}

/// So that the standard library can connect to a [`Server`](crate::Server)'s address.
impl ToSocketAddrs for Address {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        match self {
            Self::Inet(address) => Ok(vec![*address].into_iter()),
            Self::Host(host, port) => (host.as_str(), *port).to_socket_addrs(),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{self} is not an IP address"),
            )),
        }
    }
}

/// What can be given to `bind` and `connect`. Converting never blocks.
pub trait ToAddress {
    /// The address that this stands for.
    ///
    /// # Errors
    ///
    /// [`ChannelError::InvalidAddress`] if it is malformed.
    fn to_address(&self) -> Result<Address, ChannelError>;
}

impl ToAddress for Address {
    fn to_address(&self) -> Result<Address, ChannelError> {
        Ok(self.clone())
    }
}

impl ToAddress for str {
    fn to_address(&self) -> Result<Address, ChannelError> {
        self.parse()
    }
}

impl ToAddress for String {
    fn to_address(&self) -> Result<Address, ChannelError> {
        self.parse()
    }
}

impl ToAddress for SocketAddr {
    fn to_address(&self) -> Result<Address, ChannelError> {
        Ok(Address::Inet(*self))
    }
}

impl ToAddress for (&str, u16) {
    fn to_address(&self) -> Result<Address, ChannelError> {
        let (host, port) = *self;
        let inet = |ip: IpAddr| Address::Inet((ip, port).into());
        Ok(host.parse().map_or_else(|_| Address::Host(host.into(), port), inet))
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {
    fn to_address(&self) -> Result<Address, ChannelError> {
        T::to_address(self)
    }
}
