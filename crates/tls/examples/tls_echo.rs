//! Echo over TLS: `cargo run --release --example tls_echo [ADDRESS [CERT KEY]]`.
//!
//! The files are PEM, and by default `cert.pem` and `key.pem`.

use nio_loop::prelude::*;
use tls::prelude::*;

fn serve(address: &str, cert: &str, key: &str) -> Result<(), BoxError> {
    let group = NioEventLoopGroup::new()?;
    let server = ServerBootstrap::new(&group)
        .tls(TlsServer::from_pem_files(cert, key)?)
        .on_read(|cx, bytes| cx.write(bytes))
        .bind(address)?;
    Ok(server.run_until_signal(|address| println!("listening on {address}"))?)
}

fn main() {
    let argument = |index, default: &str| std::env::args().nth(index).unwrap_or(default.into());
    if let Err(error) =
        serve(&argument(1, "127.0.0.1:7443"), &argument(2, "cert.pem"), &argument(3, "key.pem"))
    {
        eprintln!("tls_echo: {error}");
        std::process::exit(1);
    }
}
