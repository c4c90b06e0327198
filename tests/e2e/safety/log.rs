//! A log that nobody reads stops nothing.

use std::io::Write;
use std::path::PathBuf;

use rustix::fs::{CWD, Mode, mkfifoat};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;

use super::*;

const DROPPED: &str = "berth_log_lines_dropped_total";

/// A named pipe that is read only when the test says so.
struct Pipe {
    path: PathBuf,
    lines: Lines<BufReader<pipe::Receiver>>,
    /// Without a writer, the pipe would seem to have ended before the host has opened it.
    writer: Option<std::fs::File>,
}

impl Pipe {
    fn new(cluster: &Cluster) -> Self {
        let path = cluster.temp_dir().join("stderr");
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        let reader = pipe::OpenOptions::new().open_receiver(&path).unwrap();
        let writer = std::fs::OpenOptions::new().write(true).open(&path).unwrap();
        Self { path, lines: BufReader::new(reader).lines(), writer: Some(writer) }
    }

    /// Starts `berth run` with this as its standard error.
    fn run(&self, cluster: &Cluster, kubeconfig: PathBuf, settings: &Value) -> Process {
        let plugins = cluster.temp_dir();
        write_atomically(&plugins.join("scripted.wasm"), module("scripted"));
        write_atomically(&plugins.join("scripted.yaml"), settings.to_string());
        let launcher = Command::new("sh").args(["-c", r#"exec "$@" 2>"$0""#]).arg(&self.path);
        (launcher.arg(berth_binary()).args(["run", "--listen=127.0.0.1:0", "--log-format=json"]))
            .env("BERTH_PLUGINS", plugins)
            .env("KUBECONFIG", kubeconfig)
            .arg("--cache-dir")
            .arg(repository().join("target/compile-cache"))
            .spawn()
    }

    /// Reads up to the first line that says `message`, or else to the end.
    async fn read_until(&mut self, message: &str) -> Vec<Value> {
        let mut read = Vec::<Value>::new();
        while !read.last().is_some_and(|line| says(&line["message"], message)) {
            let next = eventually(message, async || self.lines.next_line().await).await;
            let Some(line) = next else { break };
            read.push(serde_json::from_str(&line).expect("every line is whole"));
        }
        read
    }
}

/// Each call logs `lines` lines of 10 KB, and then stamps its object.
fn chatty(cluster: &Cluster, lines: u64) -> Value {
    let log = json!({"do": "log", "each": lines, "args": format!("chat {}", "x".repeat(10_000))});
    let steps = json!([with(&log, json!({"unless": "${object.data.mark}"})), stamp("done")]);
    let mut settings =
        with(&script(cluster, steps), json!({"limits": {"timeout": "1h", "cpu": "1h"}}));
    settings["config"]["quiet"] = true.into();
    settings
}

fn chat(lines: &[Value]) -> u64 {
    lines.iter().filter(|line| says(&line["message"], "chat x")).count() as u64
}

#[tokio::test]
async fn lines_that_are_not_read_are_dropped_and_counted_while_work_and_the_exit_go_on() {
    let cluster = Cluster::shared().await;
    let mut pipe = Pipe::new(&cluster);
    let host = pipe.run(&cluster, cluster.kubeconfig(), &chatty(&cluster, 600));
    let listening = pipe.read_until("listening").await.pop().unwrap();
    let metrics = format!("http://{}/metrics", listening["address"].as_str().unwrap());

    for name in ["a", "b"] {
        cluster.apply(source(name)).await;
        wait_for_stamp(&cluster, name, "done").await;
    }
    let lines = pipe.read_until("log lines dropped").await;
    let dropped = lines.last().unwrap()["dropped"].as_u64().unwrap();
    assert!(chat(&lines) < 600 && chat(&lines) + dropped >= 1200, "{dropped} were dropped");
    let metrics = Metrics::parse(http::get(&metrics).await.body);
    assert_eq!(metrics.sum(DROPPED, &[]), Some(dropped as f64));

    cluster.apply(source("c")).await;
    wait_for_stamp(&cluster, "c", "done").await;
    assert_eq!(chat(&pipe.read_until("chat x").await), 1);
    assert_eq!(host.terminate().await.code, Some(0));
}

#[tokio::test]
async fn lines_that_wait_at_the_exit_reach_a_reader_that_keeps_up() {
    let cluster = Cluster::shared().await;
    let mut pipe = Pipe::new(&cluster);
    let host = pipe.run(&cluster, cluster.kubeconfig(), &chatty(&cluster, 30));
    cluster.apply(source("a")).await;
    wait_for_stamp(&cluster, "a", "done").await;

    pipe.writer = None;
    host.signal(Signal::TERM);
    assert_eq!(chat(&pipe.read_until("shutting down").await), 30);
    assert_eq!(host.wait().await.code, Some(0));
}

#[tokio::test]
async fn a_file_gets_every_line_of_a_burst() {
    let cluster = Cluster::shared().await;
    let host = scripted(&cluster, &chatty(&cluster, 1500)).start_ready().await;
    cluster.apply(source("a")).await;
    wait_for_stamp(&cluster, "a", "done").await;
    assert_eq!((chat(&host.logs()), host.metrics().await.sum(DROPPED, &[])), (1500, Some(0.0)));
}

#[tokio::test]
async fn a_fatal_error_is_told_if_the_pipe_has_room_and_ends_the_host_if_it_has_none() {
    let cluster = Cluster::shared().await;
    let mut pipe = Pipe::new(&cluster);
    let missing = cluster.temp_dir().join("missing");
    let run = async |pipe: &Pipe| pipe.run(&cluster, missing.clone(), &json!({})).wait().await.code;
    assert_eq!(run(&pipe).await, Some(2));
    assert_says(pipe.lines.next_line().await.unwrap().unwrap(), "error: kubeconfig");

    let filler = pipe::OpenOptions::new().open_sender(&pipe.path).unwrap();
    let mut filler = std::fs::File::from(filler.into_nonblocking_fd().unwrap());
    while filler.write(&[b'\n'; 1024]).is_ok() {}
    assert_eq!(run(&pipe).await, Some(2));
}
