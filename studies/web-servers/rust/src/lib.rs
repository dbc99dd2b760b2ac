//! The three programs, and as much HTTP as they need. The servers differ in where memory comes from.

use std::hint::black_box;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};

pub const THREADS: usize = 4;
pub const LARGEST_REQUEST: usize = 16 << 10;
const PAGE: usize = 4096;

/// The loopback address, with the port that is the first argument.
pub fn address() -> SocketAddr {
    let port = std::env::args().nth(1).and_then(|port| port.parse().ok());
    (Ipv4Addr::LOCALHOST, port.expect("the first argument is a port")).into()
}

/// The path and the body, once the request is whole.
pub fn parse(request: &[u8]) -> Option<(&str, &str)> {
    let (head, body) = std::str::from_utf8(request).ok()?.split_once("\r\n\r\n")?;
    let mut fields = head.lines().filter_map(|line| line.split_once(':'));
    let length = fields.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
    let length = length.map_or(Ok(0), |(_, value)| value.trim().parse()).ok()?;
    Some((head.split(' ').nth(1)?, body.get(..length)?))
}

/// Writes the reply's body. `allocate` gives so many zero bytes.
pub fn respond<A: AsMut<[u8]>>(
    (path, body): (&str, &str),
    reply: &mut impl Write,
    mut allocate: impl FnMut(usize) -> io::Result<A>,
) -> io::Result<()> {
    match path {
        "/csv" => {
            reply.write_all(b"<svg><path d=\"")?;
            for (index, (x, y)) in body.lines().filter_map(|line| line.split_once(',')).enumerate() {
                let parts = [if index == 0 { "M" } else { " L" }, x, " ", y];
                parts.iter().try_for_each(|part| reply.write_all(part.as_bytes()))?;
            }
            reply.write_all(b"\"/></svg>\n")
        }
        "/allocations" => {
            let mut pages = 0;
            for size in body.lines().filter_map(|line| line.parse().ok()) {
                for byte in black_box(allocate(size)?.as_mut()).iter_mut().step_by(PAGE) {
                    *byte += 1;
                    pages += usize::from(*black_box(byte));
                }
            }
            writeln!(reply, "{pages}")
        }
        _ => reply.write_all(b"Hello from a static file.\n"),
    }
}

/// Writes the whole reply.
pub fn frame(body: &[u8], reply: &mut impl Write) -> io::Result<()> {
    write!(reply, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())?;
    reply.write_all(body)
}
