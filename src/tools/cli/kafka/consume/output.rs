//! Where `klamm consume` prints.

use std::io::{self, Write};

/// On another thread, so that heartbeats go on while the reader of a pipe takes its time.
pub async fn write_out(out: &mut Vec<u8>) -> io::Result<()> {
    let bytes = std::mem::take(out);
    if bytes.is_empty() {
        return Ok(());
    }
    let write = move || {
        io::stdout()
            .write_all(&bytes)
            .and_then(|()| io::stdout().flush())
    };
    tokio::task::spawn_blocking(write).await?
}
