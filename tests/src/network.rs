//! Tests that need an address other than loopback, in a network that leads nowhere.

use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{env, io, mem};

use crate::wait::deadline;
use crate::{Command, eventually_within};

const INSIDE: &str = "BERTH_TEST_IN_OWN_NETWORK";

/// Runs `story` in a new network namespace that has only loopback and `address`.
///
/// `test` is the caller's full name: a process with threads cannot enter a user namespace, so the
/// test is run again as a child of `unshare`. A control plane there is that test's alone.
pub async fn in_own_network(test: &str, address: Ipv4Addr, story: impl Future<Output = ()>) {
    if env::var_os(INSIDE).is_some_and(|inside| inside == test) {
        configure(address).expect("the new network can be set up");
        return story.await;
    }
    let direct = Command::new("unshare").arg("--net");
    let may = direct.clone().arg("true").run().await.code == Some(0);
    let unshare = if may { direct } else { direct.args(["--user", "--map-root-user"]) };
    let this = env::current_exe().expect("the test binary has a path");
    let command = unshare.arg(this).args([test, "--exact", "--nocapture"]).env(INSIDE, test);
    // Its home is new, and the tools are in ours.
    let command = command.env("XDG_CACHE_HOME", crate::tools_dir().ancestors().nth(2).unwrap());
    let settings =
        env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("BERTH_TEST_"));
    let child = settings.fold(command, |command, (name, value)| command.env(name, value)).spawn();
    eventually_within(4 * deadline(), "the test to end", async || child.exit_status()).await;
    let output = child.wait().await.success();
    assert!(output.contains(" 1 passed"), "no test is named {test}");
}

#[expect(unsafe_code, reason = "two ioctls spare every machine the `ip` program")]
fn configure(address: Ipv4Addr) -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    let set = |code, interface: &str, fill: &dyn Fn(&mut libc::ifreq)| {
        // SAFETY: an ifreq is plain data, for which all zeroes is a value.
        let mut request: libc::ifreq = unsafe { mem::zeroed() };
        request.ifr_name.iter_mut().zip(interface.bytes()).for_each(|(to, byte)| *to = byte as _);
        fill(&mut request);
        // SAFETY: both requests only read an ifreq, and this one outlives the call.
        match unsafe { libc::ioctl(socket.as_raw_fd(), code, &request) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    set(libc::SIOCSIFFLAGS as _, "lo", &|request| request.ifr_ifru.ifru_flags = libc::IFF_UP as _)?;
    // The address follows a port of two bytes.
    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as _));
    let address = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data };
    set(libc::SIOCSIFADDR as _, "lo:1", &|request| request.ifr_ifru.ifru_addr = address)
}
