//! The text of nginx.conf. It depends only on the table and the settings, so an unchanged cluster
//! gives an unchanged file.

use std::fmt::{self, Write};

use crate::claim::Matcher;
use crate::settings::Settings;
use crate::table::{Certificate, Handling, Server, Table};
use crate::word::Word;

pub fn render(table: &Table, settings: &Settings, tls_directory: &str) -> String {
    let mut text = String::new();
    file(&mut text, table, settings, tls_directory).expect("a String takes all text");
    text
}

/// The most bytes that a table's hosts and upstreams take, whatever the settings.
pub fn size(table: &Table) -> usize {
    struct Counter(usize);
    impl Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }

    let widest = Settings { http_port: 65_535, https_port: 65_535, ..Settings::default() };
    let mut counter = Counter(0);
    routes(&mut counter, table, &widest).expect("a Counter takes all text");
    counter.0
}

fn file(out: &mut impl Write, table: &Table, settings: &Settings, tls: &str) -> fmt::Result {
    let Settings { worker_connections, max_body_mib, read_timeout_seconds, https_port, .. } =
        settings;
    // The user is named because nginx's default, the group `nobody`, is not on every system.
    // With a variable in its path a certificate is loaded when it is used, so one that is missing
    // or broken fails its own host and cannot keep nginx from starting.
    write!(
        out,
        r#"# Written by Berth's ingress plugin, which undoes any edit.
user daemon;
worker_processes auto;
pid /tmp/berth-nginx.pid;
error_log stderr;

events {{
  worker_connections {worker_connections};
}}

http {{
  access_log off;
  server_tokens off;
  server_names_hash_bucket_size 512;
  server_names_hash_max_size 32768;
  client_body_temp_path /tmp/berth-nginx-body;
  proxy_temp_path /tmp/berth-nginx-proxy;
  fastcgi_temp_path /tmp/berth-nginx-fastcgi;
  scgi_temp_path /tmp/berth-nginx-scgi;
  uwsgi_temp_path /tmp/berth-nginx-uwsgi;
  client_max_body_size {max_body_mib}m;
  proxy_read_timeout {read_timeout_seconds}s;
  proxy_http_version 1.1;
  proxy_set_header Host $host;
  proxy_set_header X-Forwarded-For $remote_addr;
  proxy_set_header X-Forwarded-Proto $scheme;
  map $ssl_server_name $tls {{
    default "{tls}";
  }}
"#
    )?;
    if table.servers.values().any(|server| server.certificate.is_some()) {
        writeln!(out, "\n  server {{\n    listen {https_port} ssl default_server;")?;
        writeln!(out, "    ssl_reject_handshake on;\n  }}")?;
    }
    if !table.servers.contains_key(&None) {
        server(out, None, &Server::default(), settings)?;
    }
    routes(out, table, settings)?;
    writeln!(out, "}}")
}

fn routes(out: &mut impl Write, table: &Table, settings: &Settings) -> fmt::Result {
    for (name, endpoints) in &table.upstreams {
        writeln!(out, "\n  upstream {name} {{")?;
        endpoints.iter().try_for_each(|endpoint| writeln!(out, "    server {endpoint};"))?;
        writeln!(out, "  }}")?;
    }
    table.servers.iter().try_for_each(|(host, one)| server(out, host.as_ref(), one, settings))
}

fn server(
    out: &mut impl Write,
    host: Option<&Word>,
    Server { locations, certificate }: &Server,
    Settings { http_port, https_port, .. }: &Settings,
) -> fmt::Result {
    writeln!(out, "\n  server {{")?;
    match host {
        Some(host) => writeln!(out, "    listen {http_port};\n    server_name {host};")?,
        None => writeln!(out, "    listen {http_port} default_server;")?,
    }
    if let Some(Certificate { namespace, secret, version }) = certificate {
        writeln!(out, "    listen {https_port} ssl;")?;
        writeln!(
            out,
            "    ssl_certificate $tls/{namespace}/{secret}/tls.crt; # version {version}"
        )?;
        writeln!(out, "    ssl_certificate_key $tls/{namespace}/{secret}/tls.key;")?;
    }

    let mut has_root = false;
    for (matcher, handling) in locations {
        match matcher {
            Matcher::Exact(path) => location(out, "= ", path.as_str(), Some(handling))?,
            Matcher::Prefix(path) => {
                location(out, "", path.as_str(), Some(handling))?;
                // The prefix /a matches /a and /a/b, but not /ab.
                match Word::path(path.as_str().trim_end_matches('/')) {
                    Ok(bare) if locations.contains_key(&Matcher::Exact(bare.clone())) => {}
                    Ok(bare) => location(out, "= ", bare.as_str(), Some(handling))?,
                    Err(_) => has_root = true,
                }
            }
            Matcher::Rest => {}
        }
    }
    if !has_root {
        location(out, "", "/", locations.get(&Matcher::Rest))?;
    }
    writeln!(out, "  }}")
}

fn location(out: &mut impl Write, how: &str, path: &str, what: Option<&Handling>) -> fmt::Result {
    write!(out, "    location {how}\"{path}\" {{ ")?;
    match what {
        Some(Handling::Proxy { upstream }) => write!(out, "proxy_pass http://{upstream};"),
        Some(Handling::Redirect { to, permanent: true }) => write!(out, "return 308 \"{to}\";"),
        Some(Handling::Redirect { to, permanent: false }) => write!(out, "return 307 \"{to}\";"),
        Some(Handling::Unavailable) => write!(out, "return 503;"),
        None => write!(out, "return 404;"),
    }?;
    writeln!(out, " }}")
}
