//! A server that, like nea, allocates once. Each thread has a fixed arena, which is all the memory that its request
//! gets. Nothing is freed until the request ends, and one that outgrows its arena fails alone.

use std::io::{self, Cursor, Read, Write};
use std::net::{TcpListener, TcpStream};

use web_servers::{address, frame, parse, respond, LARGEST_REQUEST, THREADS};

const ARENA: usize = 4 << 20;
const LARGEST_REPLY: usize = 64 << 10;
const REFUSAL: &[u8] = b"HTTP/1.1 507 Insufficient Storage\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

/// What is left of a request's memory.
struct Arena<'a>(&'a mut [u8]);

impl<'a> Arena<'a> {
    /// It holds whatever an earlier request left there.
    fn take(&mut self, size: usize) -> io::Result<&'a mut [u8]> {
        let (taken, rest) =
            std::mem::take(&mut self.0).split_at_mut_checked(size).ok_or(io::ErrorKind::OutOfMemory)?;
        self.0 = rest;
        Ok(taken)
    }

    fn take_zeroed(&mut self, size: usize) -> io::Result<&'a mut [u8]> {
        let taken = self.take(size)?;
        taken.fill(0);
        Ok(taken)
    }
}

fn written<'a>(cursor: &'a Cursor<&mut [u8]>) -> &'a [u8] {
    &cursor.get_ref()[..cursor.position() as usize]
}

fn serve(connection: &mut TcpStream, mut arena: Arena) -> io::Result<()> {
    let (request, mut length) = (arena.take(LARGEST_REQUEST)?, 0);
    let (mut body, mut reply) =
        (Cursor::new(arena.take(LARGEST_REPLY)?), Cursor::new(arena.take(LARGEST_REPLY)?));
    while let more @ 1.. = connection.read(&mut request[length..])? {
        length += more;
        if let Some(request) = parse(&request[..length]) {
            respond(request, &mut body, |size| arena.take_zeroed(size))?;
            frame(written(&body), &mut reply)?;
            return connection.write_all(written(&reply));
        }
    }
    Err(io::ErrorKind::OutOfMemory.into())
}

fn main() -> io::Result<()> {
    let (listener, mut memory) = (TcpListener::bind(address())?, vec![0; THREADS * ARENA]);
    std::thread::scope(|threads| {
        for memory in memory.chunks_mut(ARENA) {
            threads.spawn(|| {
                for mut connection in listener.incoming().flatten() {
                    let _ = serve(&mut connection, Arena(memory)).or_else(|_| connection.write_all(REFUSAL));
                }
            });
        }
    });
    Ok(())
}
