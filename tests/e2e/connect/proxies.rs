//! A company's proxies. Each speaks HTTP, HTTPS and SOCKS5, and notes whom it carried where.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// The only one that a proxy asks for, and only on this port.
const PASSWORD: &str = "me:p@ss";
const STRICT_PORT: u16 = 3129;

#[derive(Clone)]
pub struct Proxies {
    tls: TlsAcceptor,
    carried: Arc<Mutex<BTreeSet<String>>>,
}

impl Proxies {
    /// On the ports 3128 and 3129.
    pub async fn start(pki: &Path) -> Self {
        let certificate = CertificateDer::from_pem_file(pki.join("proxy.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(pki.join("proxy.key")).unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![certificate], key).unwrap()).into();
        let proxies = Self { tls, carried: Arc::default() };
        for port in [3128, STRICT_PORT] {
            let proxies = proxies.clone();
            listen(Ipv4Addr::LOCALHOST, port, move |client| proxies.clone().serve(client, port))
                .await;
        }
        proxies
    }

    /// Each way that was taken since the last call, as `SCHEME://PORT HOST`.
    pub fn take(&self) -> String {
        Vec::from_iter(std::mem::take(&mut *self.carried.lock())).join(", ")
    }

    async fn serve(self, client: TcpStream, port: u16) -> io::Result<()> {
        let mut first = [0];
        client.peek(&mut first).await?;
        match first {
            [5] => self.socks(client, port).await,
            [0x16] => self.http(self.tls.accept(client).await?, "https", port).await,
            _ => self.http(client, "http", port).await,
        }
    }

    /// Whatever the host is, the way leads to that port of this network's loopback address.
    async fn open(&self, scheme: &str, port: u16, host: &str, to: u16) -> io::Result<TcpStream> {
        self.carried.lock().insert(format!("{scheme}://{port} {host}"));
        TcpStream::connect((Ipv4Addr::LOCALHOST, to)).await
    }

    async fn http(
        &self,
        mut client: impl AsyncRead + AsyncWrite + Unpin,
        scheme: &str,
        port: u16,
    ) -> io::Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await?.into());
        }
        let password = format!("uthorization: Basic {}\r\n", BASE64_STANDARD.encode(PASSWORD));
        if port == STRICT_PORT && !head.contains(&password) {
            return client.write_all(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n").await;
        }
        let target: http::Uri = head.split(' ').nth(1).unwrap().parse().unwrap();
        let (host, to) = (target.host().unwrap(), target.port_u16().unwrap());
        let mut server = self.open(scheme, port, host, to).await?;
        match head.starts_with("CONNECT ") {
            true => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
            false => server.write_all(head.as_bytes()).await?,
        }
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    async fn socks(&self, mut client: TcpStream, port: u16) -> io::Result<()> {
        async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
            let mut bytes = vec![0; client.read_u8().await?.into()];
            client.read_exact(&mut bytes).await.map(|_| bytes)
        }
        client.read_u8().await?;
        let method = if port == STRICT_PORT { 2 } else { 0 };
        if !counted(&mut client).await?.contains(&method) {
            return client.write_all(&[5, 0xff]).await;
        }
        client.write_all(&[5, method]).await?;
        if port == STRICT_PORT {
            client.read_u8().await?;
            let given = [counted(&mut client).await?, counted(&mut client).await?].join(&b':');
            if given != PASSWORD.as_bytes() {
                return client.write_all(&[1, 1]).await;
            }
            client.write_all(&[1, 0]).await?;
        }
        let host = match client.read_u32().await?.to_be_bytes() {
            [.., 1] => Ipv4Addr::from(client.read_u32().await?).to_string(),
            _ => String::from_utf8(counted(&mut client).await?).unwrap(),
        };
        let mut server = self.open("socks5", port, &host, client.read_u16().await?).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    }
}

/// Makes the loopback port `to` answer at another address too.
pub async fn forward(address: Ipv4Addr, port: u16, to: u16) {
    let carry = move |mut client: TcpStream| async move {
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, to)).await?;
        copy_bidirectional(&mut client, &mut server).await.map(drop)
    };
    listen(address, port, carry).await;
}

async fn listen<F>(address: Ipv4Addr, port: u16, serve: impl Fn(TcpStream) -> F + Send + 'static)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind((address, port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client));
        }
    });
}
