//! A task for each connection, and memory from the allocator: the system's, or mimalloc.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use web_servers::{address, frame, parse, respond, LARGEST_REQUEST, THREADS};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

async fn serve(mut connection: TcpStream) -> io::Result<()> {
    let mut request = Vec::with_capacity(LARGEST_REQUEST);
    while request.len() < LARGEST_REQUEST && connection.read_buf(&mut request).await? > 0 {
        if let Some(request) = parse(&request) {
            let (mut body, mut reply) = (Vec::new(), Vec::new());
            respond(request, &mut body, |size| Ok(vec![0; size]))?;
            frame(&body, &mut reply)?;
            return connection.write_all(&reply).await;
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(THREADS).enable_io().build()?;
    let accept = async {
        let listener = TcpListener::bind(address()).await?;
        loop {
            tokio::spawn(serve(listener.accept().await?.0));
        }
    };
    runtime.block_on(runtime.spawn(accept))?
}
