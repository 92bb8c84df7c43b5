//! A network of a command's own. It has a loopback, and a door to each server that the site lets through.
//!
//! Inside, the server's address belongs to the loopback, and a socket listens there. The command's
//! process hands that socket to rbuild, which joins each caller to the real server from outside.

#![allow(
    unsafe_code,
    reason = "sets a child's interfaces up between fork and exec"
)]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{
    Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream, ToSocketAddrs,
};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

/// The servers that a command without a network can reach, and the text of its `/etc/hosts`.
pub struct Doors {
    pub servers: Vec<SocketAddrV4>,
    pub hosts: String,
}

impl Doors {
    /// Each server is written `HOST:PORT`. No name server can be asked from inside.
    pub fn resolve(servers: &[String]) -> io::Result<Self> {
        // MPI's ranks call each other by the host's name.
        let mut hosts = format!(
            "127.0.0.1 localhost {}\n",
            rustix::system::uname().nodename().to_string_lossy()
        );
        let mut addresses = indexmap::IndexSet::new();
        for server in servers {
            let mut found = server.to_socket_addrs().into_iter().flatten();
            let Some(SocketAddr::V4(address)) = found.find(SocketAddr::is_ipv4) else {
                return Err(io::Error::other(format!(
                    "`{server}` is no HOST:PORT with an IPv4 address"
                )));
            };
            hosts += &format!(
                "{} {}\n",
                address.ip(),
                server.split(':').next().unwrap_or_default()
            );
            addresses.insert(address);
        }
        hosts += &std::fs::read_to_string("/etc/hosts").unwrap_or_default();
        Ok(Self {
            servers: Vec::from_iter(addresses),
            hosts,
        })
    }
}

/// What a child needs to set its new network up. rbuild keeps the doors open until this is dropped.
pub(super) struct Inside {
    /// Each with the name of an alias of the loopback.
    doors: Vec<(String, SocketAddrV4)>,
    channel: UnixStream,
}

impl Inside {
    pub fn prepare(servers: &[SocketAddrV4]) -> io::Result<Self> {
        let (channel, outside) = UnixStream::pair()?;
        if !servers.is_empty() {
            thread::Builder::new().spawn(move || keep_doors(&outside))?;
        }
        let doors = servers.iter().enumerate();
        let doors = doors.map(|(number, server)| (format!("lo:{number}"), *server));
        Ok(Self {
            doors: doors.collect(),
            channel,
        })
    }

    /// It makes only system calls, and so may run between fork and exec.
    pub fn set_up(&self) -> io::Result<()> {
        configure("lo", None)?;
        for (alias, server) in &self.doors {
            // Another port of the same server may have brought its address already.
            let door = listen(server)
                .or_else(|_| configure(alias, Some(*server.ip())).and_then(|()| listen(server)))?;
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            let sockets = [door.as_fd()];
            control.push(SendAncillaryMessage::ScmRights(&sockets));
            net::sendmsg(
                &self.channel,
                &[IoSlice::new(&[0])],
                &mut control,
                SendFlags::NOSIGNAL,
            )?;
        }
        Ok(())
    }
}

fn socket(kind: SocketType) -> io::Result<OwnedFd> {
    Ok(net::socket_with(
        AddressFamily::INET,
        kind,
        SocketFlags::CLOEXEC,
        None,
    )?)
}

fn listen(address: &SocketAddrV4) -> io::Result<OwnedFd> {
    let door = socket(SocketType::STREAM)?;
    net::bind(&door, address)?;
    net::listen(&door, 128)?;
    Ok(door)
}

/// Gives an interface an address, or else brings it up.
fn configure(interface: &str, address: Option<Ipv4Addr>) -> io::Result<()> {
    let handle = socket(SocketType::DGRAM)?;
    // SAFETY: all zeros are a valid request, and it outlives the call.
    let status = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        for (place, byte) in request.ifr_name.iter_mut().zip(interface.bytes()) {
            *place = byte as _;
        }
        if let Some(address) = address {
            let field = &mut request.ifr_ifru.ifru_addr;
            field.sa_family = libc::AF_INET as _;
            // The first two bytes are a port.
            field.sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as _));
            libc::ioctl(handle.as_raw_fd(), libc::SIOCSIFADDR, &request)
        } else {
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            libc::ioctl(handle.as_raw_fd(), libc::SIOCSIFFLAGS, &request)
        }
    };
    super::sandbox::succeeds(status.into()).map(drop)
}

/// Runs until the other end of `channel` is closed.
fn keep_doors(channel: &UnixStream) -> io::Result<()> {
    let mut doors: Vec<TcpListener> = Vec::new();
    loop {
        let all = doors.iter().map(AsFd::as_fd).chain([channel.as_fd()]);
        let mut watched =
            Vec::from_iter(all.map(|one| PollFd::from_borrowed_fd(one, PollFlags::IN)));
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        let ready = watched.iter().position(|one| !one.revents().is_empty());
        if let Some(door) = ready.and_then(|at| doors.get(at)) {
            let (caller, _) = door.accept()?;
            thread::Builder::new().spawn(move || join_to_server(&caller))?;
            continue;
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        net::recvmsg(
            channel,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )?;
        let Some(RecvAncillaryMessage::ScmRights(sockets)) = control.drain().next() else {
            return Ok(());
        };
        doors.extend(sockets.map(TcpListener::from));
    }
}

/// The address that the caller has called is the real server's.
fn join_to_server(caller: &TcpStream) -> io::Result<()> {
    let server = TcpStream::connect(caller.local_addr()?)?;
    let pass_on = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| pass_on(caller, &server));
        pass_on(&server, caller);
    });
    Ok(())
}
